//! A deployed function says what it can reach, and touches no message.

use backstop_engine::Content;
use backstop_tests::{Function, Ministack, NoRoute};
use serde_json::{Value, json};

use super::*;

/// Each part of the report and how it ended, such as `queue ok`.
fn check(function: &Function, event: &Value, timeout: Duration) -> Vec<String> {
    let report = &function.invoke(event.to_string(), timeout).response()["check"];
    let parts = report["parts"].as_array().unwrap();
    assert_eq!(report["ok"], parts.iter().all(|part| part["reach"] == "ok"));
    parts.iter().map(|part| format!("{} {}", part["part"].as_str().unwrap(), part["reach"].as_str().unwrap())).collect()
}

#[test]
fn both_kinds_of_function_answer_in_any_mode_and_only_read() {
    let (front, queue) = account();
    front.sqs().put(&queue, Content::new("{}")).unwrap();
    for mode in ["", "record", "observe"] {
        for mut command in [rust_function(&front), wrapped_function(&front)] {
            let function = Function::start(command.env("BACKSTOP_MODE", mode).env("BACKSTOP_PAUSE_AFTER", "5m"));
            for event in [
                json!({ "backstop": "check" }),
                json!({ "backstop": "Check", "queue": "orders", "function": 7 }),
                json!({ "backstop": "probe", "only": "check" }),
            ] {
                front.sqs().skip(Duration::from_secs(1));
                let parts = check(&function, &event, PATIENCE);
                assert_eq!(parts, ["policy ok", "mapping ok", "queue ok", "dead-letter-queue ok"]);
            }
        }
    }
    let made: BTreeSet<_> = front.actions().into_iter().collect();
    assert_eq!(Vec::from_iter(made), ["lambda:ListEventSourceMappings", "sqs:GetQueueAttributes", "sqs:GetQueueUrl"]);
}

#[test]
fn what_is_missing_or_refused_is_told_apart() {
    let (front, queue) = account();
    let variables = [("BACKSTOP_POLICY", "/nowhere/policy.wasm"), ("BACKSTOP_STATE_TABLE", "state")];
    let function = Function::start(rust_function(&front).envs(variables));
    front.deny("dynamodb:GetItem");
    front.set_reports_failures(false);
    front.sqs().configure(&queue, |spec| spec.redrive = None);
    assert_eq!(
        check(&function, &json!({ "backstop": "check" }), PATIENCE),
        ["policy not-found", "mapping unusable", "queue ok", "dead-letter-queue not-found", "table denied"]
    );
    front.deny("lambda:ListEventSourceMappings");
    assert_eq!(
        check(&function, &json!({ "backstop": "check" }), PATIENCE)[1..3],
        ["mapping denied", "queue not-checked"]
    );
}

#[test]
fn with_no_route_it_still_answers_within_the_invocation() {
    let ((front, queue), nowhere) = (account(), NoRoute::dropped());
    let (event, timeout) = (json!({ "backstop": "check", "queue": queue }), Duration::from_secs(12));
    let variables = [("BACKSTOP_POLICY", "s3://policies/policy.wasm"), ("BACKSTOP_STATE_TABLE", "state")];
    let cut_off = Function::start(wrapped_function(&front).envs(variables).env("AWS_ENDPOINT_URL", nowhere.endpoint()));
    assert_eq!(
        check(&cut_off, &event, timeout),
        ["policy unreachable", "mapping unreachable", "queue unreachable", "table unreachable"]
    );
    let sqs_only = Function::start(rust_function(&front).envs(front.sqs_only(&nowhere)));
    assert_eq!(
        check(&sqs_only, &event, timeout),
        ["policy ok", "mapping unreachable", "queue ok", "dead-letter-queue ok"]
    );
}

#[tokio::test]
async fn the_doctor_checks_a_function_through_lambdas_own_api() -> anyhow::Result<()> {
    let ministack = Ministack::start();
    let queues = ministack.create_queues("orders", 20, 180).await?;
    ministack.create_function("orders", &example("scripted"), &[("BACKSTOP_STATE_TABLE", "absent")]).await?;
    ministack.create_mapping("orders", &queues.arn, true).await?;
    let mut doctor = backstop_tests::backstop(ministack.endpoint());
    let text = String::from_utf8(doctor.args(["doctor", "orders", "--invoke", "--assume-backstop"]).output()?.stdout)?;
    assert!(text.contains("cannot use its state table") && text.contains("reached 4 of the 5"), "{text}");
    Ok(())
}
