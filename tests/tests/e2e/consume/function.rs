//! The built `scripted` function, over the Runtime API, against the strict SQS stand-in.

use std::time::Duration;

use backstop_engine::{Content, Message, Stage};
use backstop_sim::Sqs;
use backstop_tests::{Front, Function, Mapping, Outcome, Reply, backstop, command, example, no_aws};
use serde_json::{Value, json};

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn healthy(id: &str) -> String {
    json!({ "id": id }).to_string()
}

pub(super) fn failing(id: &str, error_type: &str, message: &str) -> String {
    json!({ "id": id, "fail": { "type": error_type, "message": message } }).to_string()
}

struct Stack {
    front: Front,
    queue: String,
    dlq: String,
    function: Function,
}

impl Stack {
    fn new(max_receives: u32, variables: &[(&str, &str)]) -> Self {
        let stack = Self::unmapped(max_receives, variables);
        stack.front.map(Mapping::new(&stack.queue));
        stack
    }

    fn unmapped(max_receives: u32, variables: &[(&str, &str)]) -> Self {
        let front = Front::default();
        let (queue, dlq) = front.sqs().create_with_dlq("orders", max_receives);
        let function = Function::start(command(example("scripted"), front.endpoint()).envs(variables.iter().copied()));
        Self { front, queue, dlq, function }
    }

    fn sqs(&self) -> &Sqs {
        self.front.sqs()
    }

    fn deliver(&self, bodies: &[&str]) -> Outcome {
        self.deliver_from(&self.queue, bodies)
    }

    fn deliver_from(&self, queue: &str, bodies: &[&str]) -> Outcome {
        bodies.iter().for_each(|body| drop(self.sqs().put(queue, Content::new(*body)).unwrap()));
        self.function.deliver(self.sqs(), queue, &self.sqs().take(queue, 10), TIMEOUT)
    }
}

fn lines(outcome: &Outcome, event: &str) -> Vec<Value> {
    outcome.json_logs().into_iter().filter(|line| line["event"] == event).collect()
}

#[test]
fn healthy_batches_make_no_aws_call_and_log_no_decision() {
    let stack = Stack::new(5, &[]);
    for _ in 0..3 {
        let outcome = stack.deliver(&[&healthy("a"), &healthy("b")]);
        assert_eq!(outcome.response(), json!({ "batchItemFailures": [] }));
        assert!(lines(&outcome, "decision").is_empty());
    }
    assert_eq!(stack.front.actions(), [""; 0]);
}

#[test]
fn an_unparsable_body_is_parked_beside_its_neighbours() {
    let stack = Stack::new(5, &[]);
    assert!(stack.deliver(&[&healthy("a"), r#"{"id":"#, &healthy("b")]).failed_ids().is_empty());
    let letter = Message::open("", stack.sqs().peek(&stack.dlq).remove(0).delivery);
    let context = letter.context.as_ref().unwrap();
    assert_eq!((letter.body(), context.error.as_ref().unwrap().stage), (r#"{"id":"#, Stage::Decode));
    assert!(context.consumer.starts_with(Function::NAME));
    assert!(stack.deliver(&[&healthy("c")]).failed_ids().is_empty());
}

#[test]
fn a_batch_that_fails_whole_gets_a_normal_reply_a_log_line_and_a_metric() {
    let stack = Stack::new(5, &[]);
    let outcome = stack.deliver(&[&failing("a", "TimeoutError", "timed out")]);
    let [line] = &lines(&outcome, "decision")[..] else { panic!("{}", outcome.logs) };
    assert_eq!(outcome.failed_ids(), [line["id"].as_str().unwrap()]);
    assert_eq!((&line["outcome"], &line["class"], &line["attempt"]), (&json!("retry"), &json!("transient"), &json!(1)));
    assert!(outcome.json_logs().iter().any(|line| line["_aws"].is_object() && line["Failures"] == 1));
}

#[test]
fn a_mapping_without_partial_failures_is_named_and_loses_nothing() {
    for unknown in [false, true] {
        let stack = Stack::unmapped(5, &[]);
        stack.front.map(Mapping { reports_failures: unknown, ..Mapping::new(&stack.queue) });
        if unknown {
            stack.front.deny("lambda:ListEventSourceMappings");
        }
        let flaky = failing("b", "TimeoutError", "timed out");
        let outcome = stack.deliver(&[&healthy("a"), &flaky, &failing("c", "ValidationError", "bad")]);
        assert!(outcome.error()["errorMessage"].as_str().unwrap().contains("ReportBatchItemFailures"), "{outcome:?}");
        assert_eq!((stack.sqs().bodies(&stack.queue), stack.sqs().depth(&stack.dlq).total()), (vec![flaky], 1));
    }
}

#[test]
fn a_policy_that_wants_more_than_max_receive_count_is_reported_once() {
    let stack = Stack::new(1, &[]);
    let flaky = failing("a", "TimeoutError", "timed out");
    let outcome = stack.deliver(&[&flaky, &flaky]);
    let [line] = &lines(&outcome, "max_receive_count_low")[..] else { panic!("{}", outcome.logs) };
    assert!(line["message"].as_str().unwrap().contains("wants 15 attempts, but maxReceiveCount ran out at 1"));
    assert_eq!(stack.sqs().depth(&stack.queue).hidden, 2);
}

#[test]
fn one_function_serves_several_queues() {
    let stack = Stack::new(5, &[]);
    let (refunds, refunds_dlq) = stack.sqs().create_with_dlq("refunds", 5);
    stack.deliver(&["for orders"]);
    stack.deliver_from(&refunds, &["for refunds"]);
    assert_eq!(
        (stack.sqs().bodies(&stack.dlq), stack.sqs().bodies(&refunds_dlq)),
        (vec!["for orders".into()], vec!["for refunds".into()])
    );
}

#[test]
fn logs_hold_no_bodies_unless_asked() {
    let quoting = r#"{"id":"a","sleep_ms":"s3cret"}"#;
    let full = format!(r#"{{"id":"s3cret","sleep_ms":"s3cret","pad":"{}"#, "x".repeat((1 << 20) - 43));
    for (variables, shown) in [(&[("BACKSTOP_LOG", "trace")], false), (&[("BACKSTOP_LOG_BODIES", "true")], true)] {
        let stack = Stack::new(5, variables);
        let outcome = stack.deliver(&[quoting, &full]);
        assert_eq!(stack.sqs().depth(&stack.dlq).total(), 2);
        assert!(
            lines(&outcome, "decision").iter().any(|line| line["context"].is_string()),
            "a bare dead letter's context is logged"
        );
        assert_eq!(stack.function.logs().contains("s3cret"), shown);
    }
}

#[test]
fn one_rule_discards_the_s3_test_event_bare_or_wrapped() {
    let folder = tempfile::tempdir().unwrap();
    let (rules, policy) = (folder.path().join("rules.toml"), folder.path().join("policy.wasm"));
    std::fs::write(
        &rules,
        "[[rule]]\nname = \"s3-test\"\nbody.Event = \"s3:TestEvent\"\nclass = \"permanent\"\naction = \"discard\"\n",
    )
    .unwrap();
    assert!(
        backstop(no_aws())
            .args(["policy", "build"])
            .arg(rules)
            .arg("-o")
            .arg(&policy)
            .output()
            .unwrap()
            .status
            .success()
    );

    let stack = Stack::new(5, &[("BACKSTOP_POLICY", policy.to_str().unwrap()), ("BACKSTOP_ALLOW_DISCARD", "true")]);
    let bare = r#"{"Event":"s3:TestEvent"}"#;
    let wrapped =
        json!({ "Type": "Notification", "TopicArn": "arn:aws:sns:us-east-1:000000000000:t", "Message": bare })
            .to_string();
    let outcome = stack.deliver(&[bare, &wrapped]);
    let discards = lines(&outcome, "decision")
        .into_iter()
        .filter(|line| line["outcome"] == "discarded" && line["rule"] == "s3-test");
    assert_eq!(
        (discards.count(), stack.sqs().depth(&stack.queue).total(), stack.sqs().depth(&stack.dlq).total()),
        (2, 0, 0)
    );
}

#[test]
fn a_wrong_setting_stops_the_start_and_names_the_cure() {
    for (variable, value, cure) in
        [("BACKSTOP_MAX_AGE", "30", "such as 30s"), ("BACKSTOP_ORDER", "park-key", "BACKSTOP_STATE_TABLE")]
    {
        let outcome = Stack::new(5, &[(variable, value)]).deliver(&[&healthy("a")]);
        assert!(matches!(outcome.reply, Reply::Exited(_)) && outcome.logs.contains(cure), "{outcome:?}");
    }
}
