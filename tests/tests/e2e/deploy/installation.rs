//! What the doctor makes of how Backstop is installed in a function.

use std::sync::Arc;

use backstop_tests::{Function, backstop};
use serde_json::{Value, json};

use super::*;

const LAYER: &str = "arn:aws:lambda:us-east-1:000000000000:layer:orders-backstop:1";
const WRAPPED: (&str, &str) = ("AWS_LAMBDA_EXEC_WRAPPER", "/opt/bin/backstop-wrap");

fn configuration(runtime: &str, layers: &[&str], variables: &[(&str, &str)]) -> Value {
    json!({
        "Runtime": runtime,
        "Layers": Value::from_iter(layers.iter().map(|arn| json!({ "Arn": arn }))),
        "Environment": { "Variables": Value::from_iter(variables.iter().copied()) },
    })
}

fn doctor(front: &Front, options: &[&str]) -> Value {
    let output = backstop(front.endpoint()).args(["doctor", "orders", "--json"]).args(options).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// Each finding about the function, as its level and its check.
fn findings(diagnosis: &Value) -> Vec<String> {
    let about_it = diagnosis["findings"].as_array().unwrap().iter();
    let about_it = about_it.filter(|finding| finding["found"].as_str().unwrap().contains(Function::NAME));
    about_it.map(|found| format!("{} {}", found["level"].as_str().unwrap(), found["check"].as_str().unwrap())).collect()
}

#[test]
fn every_fault_of_an_installation_is_named_at_once() {
    let (front, _) = account();
    let variables = [
        ("AWS_LAMBDA_EXEC_WRAPPER", "/opt/otel-instrument"),
        ("BACKSTOP_MODE", "bacth"),
        ("BACKSTOP_POLCY", "s3://policies/policy.wasm"),
        ("BACKSTOP_POLICY_REFRESH", "20"),
        ("BACKSTOP_LOG", "loud"),
        ("BACKSTOP_COLOUR", "red"),
    ];
    let mut function = configuration("python3.13", &[], &variables);
    function["VpcConfig"] = json!({ "SubnetIds": ["subnet-0a"] });
    front.deploy(function, None);
    let diagnosis = doctor(&front, &[]);
    let problems = ["problem missing-layer", "problem other-exec-wrapper"];
    let expected = [&problems[..], &["problem bad-setting"; 4], &["warning unknown-setting", "note in-vpc"]];
    assert_eq!(findings(&diagnosis), expected.concat());
    assert!(diagnosis.to_string().contains("did you mean BACKSTOP_POLICY?"));
}

#[test]
fn a_sound_function_and_one_without_backstop_raise_no_alarm() {
    let (front, _) = account();
    let other_layer = "arn:aws:lambda:us-east-1:000000000000:layer:tracing:1";
    for (function, expected) in [
        (configuration("nodejs22.x", &[LAYER], &[WRAPPED]), &[][..]),
        (configuration("provided.al2023", &[], &[("BACKSTOP_CONCURRENCY", "4")]), &[]),
        (configuration("provided.al2023", &[LAYER], &[("BACKSTOP_MODE", "batch")]), &[]),
        (configuration("nodejs22.x", &[other_layer], &[]), &["note no-backstop"]),
        (configuration("nodejs22.x", &[other_layer], &[WRAPPED]), &["warning missing-layer"]),
        (configuration("nodejs22.x", &[LAYER], &[]), &["problem no-exec-wrapper"]),
        (configuration("nodejs22.x", &[LAYER], &[WRAPPED, ("BACKSTOP_CONCURRENCY", "4")]), &["problem bad-setting"]),
    ] {
        front.sqs().skip(Duration::from_secs(1));
        front.deploy(function.clone(), None);
        assert_eq!(findings(&doctor(&front, &[])), expected, "{function}");
    }
}

#[test]
fn the_check_event_is_sent_only_when_asked_and_only_where_it_stops_at_backstop() {
    let (front, _) = account();
    let pausing = [WRAPPED, ("BACKSTOP_MODE", "record"), ("BACKSTOP_PAUSE_AFTER", "5m")];
    for (function, options) in [
        (configuration("python3.13", &[LAYER], &[WRAPPED]), &[][..]),
        (configuration("python3.13", &[LAYER], &[("BACKSTOP_MODE", "auto")]), &["--invoke", "--assume-backstop"]),
        (configuration("python3.13", &[LAYER], &[("AWS_LAMBDA_EXEC_WRAPPER", "/opt/other")]), &["--invoke"]),
        (configuration("provided.al2023", &[LAYER], &[WRAPPED, ("BACKSTOP_MODE", "auto")]), &["--invoke"]),
        (configuration("python3.13", &[LAYER], &pausing), &["--invoke"]),
    ] {
        front.sqs().skip(Duration::from_secs(1));
        front.deploy(function.clone(), None);
        let said_so = doctor(&front, options).to_string().contains("it was not sent");
        assert_eq!(said_so, !options.is_empty(), "{function}");
    }
    assert!(!front.actions().contains(&"lambda:InvokeFunction".into()));
}

#[test]
fn a_functions_answer_becomes_findings() {
    let (front, _) = account();
    let mut function = configuration("python3.13", &[LAYER], &[WRAPPED]);
    function["VpcConfig"] = json!({ "SubnetIds": ["subnet-0a"] });
    front.deploy(function.clone(), Some(Arc::new(Function::start(&mut wrapped_function(&front)))));
    let diagnosis = doctor(&front, &["--invoke"]);
    assert_eq!((findings(&diagnosis), &diagnosis["checked"][0]["ok"]), (vec![], &json!(true)));

    front.deny("dynamodb:GetItem");
    let with_table = Function::start(wrapped_function(&front).env("BACKSTOP_STATE_TABLE", "state"));
    front.deploy(function, Some(Arc::new(with_table)));
    assert_eq!(findings(&doctor(&front, &["--invoke"])), ["problem out-of-reach"]);
}

#[test]
fn a_dead_letter_queue_whose_url_is_denied_is_not_said_to_be_missing() {
    let (front, _) = account();
    front.hide_url_of("orders-dlq");
    let diagnosis = doctor(&front, &[]).to_string();
    assert!(!diagnosis.contains("does not exist") && !diagnosis.contains("no-dlq"), "{diagnosis}");
}
