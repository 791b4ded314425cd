//! A pause among deployments, accounts and regions, and against retention.

use backstop_driver::Clock;
use backstop_engine::Content;
use backstop_sqs::{MappingControl, Pause};
use backstop_tests::{Function, backstop};
use serde_json::{Value, json};

use super::*;

const PROBE: &str = r#"{"backstop":"probe"}"#;
const PAUSING: (&str, &str) = ("BACKSTOP_PAUSE_AFTER", "5m");
const QUEUE_TAGGING: [&str; 3] = ["sqs:ListQueueTags", "sqs:TagQueue", "sqs:UntagQueue"];
const MAPPING_TAGGING: [&str; 3] = ["lambda:ListTags", "lambda:TagResource", "lambda:UntagResource"];

/// A mapping that a probe has seen polling, and that the breaker then paused.
struct Paused {
    front: Front,
    queue: String,
    function: Function,
}

impl Paused {
    async fn since(ago: Duration, denied: &[&str]) -> Self {
        let (front, queue) = account();
        denied.iter().for_each(|action| front.deny(action));
        let at = Clock::default().now() - ago;
        let fleet = MappingControl::new(front.aws());
        let mapping = fleet.mappings.list(None, None).await.unwrap().remove(0);
        let watch = backstop_sqs::Watch { seen_at: at, polling_at: Some(at), ..Default::default() };
        fleet.set_watch(&mapping, watch).await.unwrap();
        fleet.pause(&mapping, Pause::Automatic { at, oldest: at }).await.unwrap();
        let function = Function::start(rust_function(&front).envs([PAUSING]));
        Self { front, queue, function }
    }

    /// Leaves a message that keeps failing, so that no probe finds the outage over.
    fn in_outage(self) -> Self {
        let failing = json!({ "id": "o", "fail": { "type": "TimeoutError", "message": "timed out" } });
        self.front.sqs().put(&self.queue, Content::new(failing.to_string())).unwrap();
        self
    }

    fn is_resumed_by(&self, function: &Function) -> bool {
        self.front.sqs().skip(Duration::from_secs(1));
        function.invoke(PROBE, PATIENCE);
        self.front.mappings()[0].enabled
    }

    fn is_resumed(&self) -> bool {
        self.is_resumed_by(&self.function)
    }
}

fn paused_by(front: &Front, words: &[&str]) -> Value {
    let output = backstop(front.endpoint()).args(words).arg("--json").output().unwrap();
    let status: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    status["mappings"][0]["paused_by"].clone()
}

#[tokio::test]
async fn a_pause_outlasts_a_deployment_that_strips_the_queues_tags() {
    let paused = Paused::since(Duration::from_mins(30), &[]).await;
    paused.front.untag_queues();
    assert_eq!(paused_by(&paused.front, &["status", "orders"]), "breaker");
    assert!(paused.is_resumed());
}

#[tokio::test]
async fn either_place_is_enough_as_for_another_accounts_queue_or_an_older_role() {
    for denied in [QUEUE_TAGGING, MAPPING_TAGGING] {
        let paused = Paused::since(Duration::from_mins(30), &denied).await;
        assert!(paused.is_resumed(), "{denied:?}");
        paused.front.sqs().skip(Duration::from_secs(1));
        assert_eq!(paused_by(&paused.front, &["pause", "orders"]), "person");
        assert!(!paused.is_resumed(), "{denied:?}");
    }
}

#[tokio::test]
async fn a_pause_that_the_first_release_recorded_is_still_read() -> anyhow::Result<()> {
    let ministack = backstop_tests::Ministack::start();
    let queues = ministack.create_queues("orders", 20, 60).await?;
    ministack.create_function("orders", &repository().join("examples/handle-order.sh"), &[]).await?;
    let uuid = ministack.create_mapping("orders", &queues.arn, true).await?;
    let (config, at) = (ministack.config(), Clock::default().now());
    let tagging = aws_sdk_sqs::Client::new(&config).tag_queue().queue_url(&queues.url);
    let tagging = tagging.tags(format!("backstop:watch:{uuid}"), format!("v1 {} 0", at.as_millis()));
    tagging.tags(format!("backstop:pause:{uuid}"), format!("v1 automatic {0} {0}", at.as_millis())).send().await?;
    aws_sdk_lambda::Client::new(&config).update_event_source_mapping().uuid(uuid).enabled(false).send().await?;

    let fleet = MappingControl::new(ministack.aws());
    let mapping = fleet.mappings.list(None, None).await?.remove(0);
    assert_eq!(fleet.pause_of(&mapping).await?, Some(Pause::Automatic { at, oldest: at }));
    assert_eq!(fleet.record_of(&mapping).await?.watch.seen_at, at);
    Ok(())
}

#[tokio::test]
async fn a_pause_that_someone_else_ends_is_announced_and_their_next_one_stands() -> anyhow::Result<()> {
    let paused = Paused::since(Duration::from_mins(30), &[]).await;
    let uuid = MappingControl::new(paused.front.aws()).mappings.list(None, None).await?.remove(0).uuid;
    let update = aws_sdk_lambda::Client::new(&paused.front.config()).update_event_source_mapping().uuid(uuid);
    update.clone().enabled(true).send().await?;
    assert!(paused.function.invoke(PROBE, PATIENCE).logs.contains("pause_ended"));
    update.enabled(false).send().await?;
    assert!(!paused.is_resumed());
    Ok(())
}

#[tokio::test]
async fn a_pause_ends_before_an_unseen_message_could_expire() -> anyhow::Result<()> {
    assert!(!Paused::since(Duration::from_hours(2), &[]).await.in_outage().is_resumed());

    let long = Paused::since(Duration::from_hours(3), &[]).await.in_outage();
    assert!(long.is_resumed());
    let fleet = MappingControl::new(long.front.aws());
    let watch = fleet.record_of(&fleet.mappings.list(None, None).await?[0]).await?.watch;
    assert_eq!(watch.no_pause_before.since(watch.seen_at), Duration::from_hours(3));

    let blind = Paused::since(Duration::from_mins(5), &["sqs:GetQueueAttributes"]).await.in_outage();
    assert!(blind.is_resumed());

    let unrecorded = Paused::since(Duration::from_hours(3), &[]).await.in_outage();
    ["lambda:TagResource", "sqs:TagQueue"].into_iter().for_each(|action| unrecorded.front.deny(action));
    assert!(unrecorded.is_resumed());
    Ok(())
}

#[tokio::test]
async fn a_function_that_no_longer_pauses_ends_its_pause_and_receives_nothing() {
    for variables in [&[][..], &[PAUSING, ("BACKSTOP_MODE", "observe")]] {
        let paused = Paused::since(Duration::from_mins(5), &[]).await.in_outage();
        assert!(paused.is_resumed_by(&Function::start(rust_function(&paused.front).envs(variables.iter().copied()))));
        assert!(!paused.front.actions().contains(&"sqs:ReceiveMessage".into()));
    }
}

#[test]
fn the_commands_follow_the_region_of_a_queues_arn() {
    let (front, queue) = account();
    for words in [&["pause", &queue][..], &["status", &queue], &["resume", &queue], &["release", &queue, "group"]] {
        let mut command = backstop(front.endpoint());
        command.args(words).args(["--region", "eu-west-1"]).env("BACKSTOP_STATE_TABLE", "state").output().unwrap();
        front.sqs().skip(Duration::from_secs(1));
    }
    assert!(
        ["lambda:UntagResource", "dynamodb:GetItem"].iter().all(|action| front.actions().contains(&(*action).into()))
    );
    assert_eq!(front.regions(), ["us-east-1"]);
}
