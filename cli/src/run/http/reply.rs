//! Reads what the server made of a message.

use std::time::{Duration, SystemTime};

use backstop_engine::{Failure, Job};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::response::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

use crate::run::error_text;

/// The rest of a longer reply is never read, and its connection is closed.
const LONGEST_REPLY: usize = 64 << 10;
/// The status has settled the matter, so a body that trickles is not waited for.
const BODY_TIME: Duration = Duration::from_secs(5);

pub(super) async fn read(response: Response<Incoming>, job: &Job, deadline: Instant) -> Result<(), Failure> {
    let (head, body) = response.into_parts();
    // A success is read too, or its connection could not be used again.
    let mut said = Vec::new();
    timeout_at(deadline.min(Instant::now() + BODY_TIME), keep_start(body, &mut said)).await.ok();
    if head.status.is_success() {
        return Ok(());
    }
    Err(failure(&head, &String::from_utf8_lossy(&said), job.message.body()))
}

async fn keep_start(mut body: Incoming, kept: &mut Vec<u8>) {
    while kept.len() < LONGEST_REPLY
        && let Some(Ok(frame)) = body.frame().await
    {
        let data = frame.into_data().unwrap_or_default();
        kept.extend_from_slice(&data[..data.len().min(LONGEST_REPLY - kept.len())]);
    }
}

fn failure(head: &Parts, said: &str, message_body: &str) -> Failure {
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    // A framework's error page guesses at causes, as in "the server is overloaded", and would mislead the rules.
    let is_page =
        header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html")) && said.trim().starts_with('<');
    let mut failure = if is_page { Failure::default() } else { error_text::read(said, message_body) };
    if failure.error_type.is_empty() {
        failure.error_type = "HttpStatus".into();
    }
    if failure.message.is_empty() {
        failure.message = format!("the handler answered with status {}", head.status.as_u16());
    }
    // 500 says only that the handler failed, so the status of whatever failed it says more.
    let stated = failure.status.filter(|status| head.status == StatusCode::INTERNAL_SERVER_ERROR && *status >= 400);
    failure.status = stated.or(Some(head.status.as_u16()));
    let wait = header(RETRY_AFTER).and_then(retry_after).map(|wait| wait.as_millis().try_into().unwrap_or(u32::MAX));
    failure.retry_after_ms = wait.or(failure.retry_after_ms);
    failure
}

fn retry_after(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}
