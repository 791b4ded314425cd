//! The server side of Lambda's Runtime API.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use backstop_driver::Clock;
use bytes::Bytes;
use hyper::Method;
use parking_lot::{Condvar, Mutex};
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::commands::{ACCOUNT, REGION};
use crate::server::{Request, Response, json_response};

const TRACE: &str = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=0";

pub(crate) struct Event {
    pub(crate) id: String,
    pub(crate) payload: Bytes,
    pub(crate) timeout: Duration,
    pub(crate) headers: Vec<(String, String)>,
}

/// How far one invocation has come.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) handed_at: Option<Instant>,
    pub(crate) reply: Option<(Request, Instant)>,
    /// A runtime that streams may ask for more just before the end of its reply arrives.
    asked_for_more: bool,
    /// When the runtime had replied and asked for more, which is when Lambda stops billing.
    pub(crate) idle_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Invocations {
    pub(crate) open: HashMap<String, Progress>,
    pub(crate) init_error: Option<Request>,
}

pub(crate) struct RuntimeApi {
    pub(crate) function: String,
    pub(crate) events: tokio::sync::Mutex<UnboundedReceiver<Event>>,
    pub(crate) invocations: Mutex<Invocations>,
    pub(crate) changed: Condvar,
}

impl RuntimeApi {
    pub(crate) async fn answer(&self, request: Request) -> Response {
        let path = request.uri().path().to_owned();
        let parts: Vec<&str> = path.strip_prefix("/2018-06-01/runtime/").unwrap_or_default().split('/').collect();
        match (request.method(), parts.as_slice()) {
            (&Method::GET, ["invocation", "next"]) => self.next().await,
            (&Method::POST, ["invocation", id, "response" | "error"]) => self.reply(id, request),
            (&Method::POST, ["init", "error"]) => {
                self.invocations.lock().init_error = Some(request);
                self.changed.notify_all();
                accepted()
            }
            _ => refused(404, "NotFound"),
        }
    }

    async fn next(&self) -> Response {
        for progress in self.invocations.lock().open.values_mut().filter(|progress| progress.handed_at.is_some()) {
            progress.asked_for_more = true;
            self.note_if_idle(progress);
        }
        let Some(event) = self.events.lock().await.recv().await else { return refused(500, "ShuttingDown") };
        let deadline = Clock::default().now() + event.timeout;
        let arn = format!("arn:aws:lambda:{REGION}:{ACCOUNT}:function:{}", self.function);
        let standard = [
            ("content-type", "application/json".into()),
            ("lambda-runtime-aws-request-id", event.id.clone()),
            ("lambda-runtime-deadline-ms", deadline.as_millis().to_string()),
            ("lambda-runtime-invoked-function-arn", arn),
            ("lambda-runtime-trace-id", TRACE.into()),
        ];
        let mut response = Response::new(event.payload.into());
        for (name, value) in standard.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(event.headers) {
            let name: hyper::header::HeaderName = name.parse().expect("a header name");
            response.headers_mut().insert(name, value.parse().expect("a header value"));
        }
        self.invocations.lock().open.entry(event.id).or_default().handed_at = Some(Instant::now());
        response
    }

    fn note_if_idle(&self, progress: &mut Progress) {
        if progress.asked_for_more && progress.reply.is_some() {
            progress.idle_at.get_or_insert_with(Instant::now);
            self.changed.notify_all();
        }
    }

    fn reply(&self, id: &str, request: Request) -> Response {
        match self.invocations.lock().open.get_mut(id) {
            Some(progress) if progress.reply.is_none() => {
                progress.reply = Some((request, Instant::now()));
                self.note_if_idle(progress);
            }
            Some(_) => return refused(403, "InvalidStateTransition"),
            None => return refused(400, "InvalidRequestID"),
        }
        accepted()
    }
}

fn accepted() -> Response {
    json_response(202, &[], &json!({ "status": "OK" }))
}

fn refused(status: u16, error_type: &str) -> Response {
    json_response(status, &[], &json!({ "errorType": error_type, "errorMessage": "the request was refused" }))
}
