//! Pausing and resuming a real mapping, in ministack.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use aws_sdk_sqs::types::QueueAttributeName;
use backstop_driver::Clock;
use backstop_sqs::{MappingControl, Pause, Sqs};
use backstop_tests::{Ministack, Queues, backstop, eventually, example};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::emulated::send;

struct Stack {
    ministack: Ministack,
    queues: Queues,
    folder: TempDir,
}

impl Stack {
    async fn start() -> Result<Self> {
        let (ministack, folder) = (Ministack::start(), tempfile::tempdir()?);
        let queues = ministack.create_queues("orders", 100, 60).await?;
        let log = folder.path().join("log");
        let variables = [
            ("SCRIPTED_LOG", log.to_str().unwrap()),
            ("BACKSTOP_PAUSE_AFTER", "1ms"),
            ("BACKSTOP_BREAKER_SAMPLES", "3"),
            ("BACKSTOP_MAX_DELAY", "1s"),
        ];
        ministack.create_function("orders", &example("scripted"), &variables).await?;
        ministack.create_mapping("orders", &queues.arn, true).await?;
        Ok(Self { ministack, queues, folder })
    }

    fn outage(&self) -> PathBuf {
        self.folder.path().join("outage")
    }

    fn calls(&self) -> usize {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default().lines().count()
    }

    async fn probe(&self) -> Result<()> {
        let invoke = aws_sdk_lambda::Client::new(&self.ministack.config()).invoke().function_name("orders");
        let answer = invoke.payload(br#"{"backstop":"probe"}"#.to_vec().into()).send().await?;
        assert_eq!(
            answer.function_error(),
            None,
            "{:?}",
            answer.payload().map(|blob| String::from_utf8_lossy(blob.as_ref()))
        );
        Ok(())
    }

    /// Runs a command, and returns who has the mapping paused.
    fn paused_by(&self, command: &str) -> Value {
        let output = backstop(self.ministack.endpoint()).args([command, "orders", "--json"]).output().unwrap();
        let status: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        status["mappings"][0]["paused_by"].clone()
    }
}

#[tokio::test]
async fn an_outage_pauses_the_mapping_and_a_probe_resumes_it() -> Result<()> {
    let stack = Stack::start().await?;
    stack.probe().await?;
    std::fs::write(stack.outage(), "")?;
    let order =
        json!({ "id": "o", "fail": { "type": "TimeoutError", "message": "timed out" }, "while": stack.outage() });
    send(&Sqs::new(stack.ministack.aws()), &stack.queues.url, vec![order.to_string(); 12]).await;
    eventually("the breaker pauses the mapping", async || stack.paused_by("status") == "breaker").await;

    let before = stack.calls();
    eventually("a probe runs a real message", async || stack.probe().await.is_ok() && stack.calls() > before).await;
    assert_eq!(stack.paused_by("status"), "breaker");

    std::fs::remove_file(stack.outage())?;
    eventually("a probe resumes it", async || stack.probe().await.is_ok() && stack.paused_by("status").is_null()).await;
    eventually("the queue is empty", async || stack.ministack.depth(&stack.queues.url).await.unwrap() == 0).await;
    assert_eq!(stack.ministack.depth(&stack.queues.dlq_url).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_persons_pause_stands_and_ours_ends_before_retention() -> Result<()> {
    let stack = Stack::start().await?;
    let fleet = MappingControl::new(stack.ministack.aws());
    let mapping = async || fleet.mappings.list(None, Some(&stack.queues.arn)).await.unwrap().remove(0);

    assert_eq!(stack.paused_by("pause"), "person");
    stack.probe().await?;
    assert_eq!(stack.paused_by("status"), "person");
    assert!(stack.paused_by("resume").is_null());

    let lambda = aws_sdk_lambda::Client::new(&stack.ministack.config());
    lambda.update_event_source_mapping().uuid(mapping().await.uuid).enabled(false).send().await?;
    stack.probe().await?;
    assert_eq!(stack.paused_by("status"), "person");

    let sqs = Sqs::new(stack.ministack.aws());
    let failing = json!({ "id": "o", "fail": { "type": "TimeoutError", "message": "timed out" } });
    send(&sqs, &stack.queues.url, [failing.to_string()]).await;
    let (client, url) = sqs.locate(&stack.queues.url).await?;
    client
        .set_queue_attributes()
        .queue_url(url)
        .attributes(QueueAttributeName::MessageRetentionPeriod, "345600")
        .send()
        .await?;
    let now = Clock::default().now();
    fleet.pause(&mapping().await, Pause::Automatic { at: now, oldest: now - Duration::from_hours(60) }).await?;
    stack.probe().await?;
    assert!(stack.paused_by("status").is_null());
    assert!(fleet.record_of(&mapping().await).await?.watch.no_pause_before > now + Duration::from_hours(24));
    Ok(())
}
