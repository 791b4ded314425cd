//! The zipped function in ministack, behind a real event source mapping.

use std::time::Duration;

use anyhow::Result;
use backstop_driver::{Bulk, Receive, Source};
use backstop_engine::{Class, Content, Message, Outgoing};
use backstop_sqs::Sqs;
use backstop_tests::{Ministack, eventually, example};
use serde_json::json;

use super::function::{TIMEOUT, failing, healthy};

pub(super) async fn send(sqs: &Sqs, queue: &str, bodies: impl IntoIterator<Item = String>) {
    let messages: Vec<Outgoing> = bodies.into_iter().map(|body| Content::new(body).into()).collect();
    assert!(Bulk::new(sqs, queue, TIMEOUT).send(&messages).await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn mixed_traffic_ends_handled_retried_or_parked() -> Result<()> {
    let (stack, folder) = (Ministack::start(), tempfile::tempdir()?);
    let (log, outage) = (folder.path().join("log"), folder.path().join("outage"));
    std::fs::write(&outage, "")?;
    let queues = stack.create_queues("orders", 3, 120).await?;
    stack.create_function("orders", &example("scripted"), &[("SCRIPTED_LOG", log.to_str().unwrap())]).await?;
    stack.create_mapping("orders", &queues.arn, true).await?;

    let sqs = Sqs::new(stack.aws());
    let flaky = json!({ "id": "flaky", "fail": { "type": "TimeoutError", "message": "timed out" }, "while": outage });
    let poison = [failing("poison", "ValidationError", "quantity must be positive"), r#"{"id":"#.to_owned()];
    send(
        &sqs,
        &queues.url,
        (0..25).map(|n| healthy(&format!("o-{n}"))).chain([flaky.to_string()]).chain(poison.clone()),
    )
    .await;

    let calls = |id: &str| std::fs::read_to_string(&log).unwrap_or_default().lines().filter(|line| *line == id).count();
    let mut attempts_at = Vec::new();
    for attempt in 1..=4 {
        eventually("the next attempt", async || calls("flaky") >= attempt).await;
        attempts_at.push(std::fs::metadata(&log)?.modified()?);
        if attempt == 3 {
            // The third receive is the last, so only a copy can have a fourth attempt.
            tokio::time::sleep(Duration::from_secs(2)).await;
            std::fs::remove_file(&outage)?;
        }
    }
    eventually("the queue is empty", async || stack.depth(&queues.url).await.unwrap() == 0).await;
    for (pair, least) in attempts_at[1..].windows(2).zip([4, 8]) {
        assert!(pair[1].duration_since(pair[0])? >= Duration::from_secs(least), "{attempts_at:?}");
    }
    assert!((0..25).all(|n| calls(&format!("o-{n}")) == 1));
    assert_eq!((calls("flaky"), calls("poison")), (4, 1));

    let letters = sqs.receive(&queues.dlq_url, Receive { max: 10, wait: Duration::ZERO, visibility: TIMEOUT }).await?;
    assert_eq!(letters.len(), 2);
    for letter in letters.into_iter().map(|delivery| Message::open("", delivery)) {
        let context = letter.context.as_ref().unwrap();
        assert!(poison.iter().any(|body| body == letter.body()) && !context.error.as_ref().unwrap().message.is_empty());
        assert_eq!((context.class, context.attempts, &context.source), (Class::Permanent, 1, &queues.arn));
    }
    Ok(())
}
