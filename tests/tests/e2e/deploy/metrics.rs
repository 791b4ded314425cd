//! Metrics, as CloudWatch reads them and as the templates and the docs name them.

use std::collections::BTreeMap;
use std::time::Duration;

use backstop_driver::Clock;
use backstop_engine::Content;
use backstop_lambda::adapter::Metric;
use backstop_tests::{Front, Function, Mapping, Reply, command, example, no_aws};
use serde_json::{Value, json};
use strum::VariantNames;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Delivers batches of messages that fail with these error types, or succeed given "", and reads each metrics line.
fn metrics_of(variables: &[(&str, &str)], batches: &[&[&str]]) -> Vec<BTreeMap<String, u64>> {
    let front = Front::default();
    let (sqs, function) =
        (front.sqs(), Function::start(command(example("scripted"), front.endpoint()).envs(variables.iter().copied())));
    let (queue, _) = sqs.create_with_dlq("orders", 10);
    front.map(Mapping::new(&queue));
    let mut lines = Vec::new();
    for batch in batches {
        for error_type in *batch {
            let fail = (!error_type.is_empty()).then(|| json!({ "type": error_type }));
            sqs.put(&queue, Content::new(json!({ "id": "o", "fail": fail }).to_string())).unwrap();
        }
        lines.extend(function.deliver(sqs, &queue, &sqs.take(&queue, batch.len()), TIMEOUT).json_logs());
    }
    lines.iter().filter(|line| line.get("_aws").is_some()).map(extract).collect()
}

/// Checks a line against the embedded metric format, and gives the metrics that it declares.
fn extract(line: &Value) -> BTreeMap<String, u64> {
    let age = Clock::default().now().as_millis() - line["_aws"]["Timestamp"].as_u64().unwrap();
    assert!(age < 3_600_000, "the timestamp is not in milliseconds: {line}");
    let [directive] = &line["_aws"]["CloudWatchMetrics"].as_array().unwrap()[..] else { panic!("{line}") };
    assert_eq!((&directive["Namespace"], &directive["Dimensions"]), (&json!("Backstop"), &json!([["Queue"]])));
    assert_eq!(line["Queue"], "orders");
    let metric = |declared: &Value| {
        let name = declared["Name"].as_str().unwrap();
        assert_eq!(declared["Unit"], "Count");
        (name.to_owned(), line[name].as_u64().unwrap())
    };
    directive["Metrics"].as_array().unwrap().iter().map(metric).collect()
}

#[test]
fn healthy_batches_are_added_up_and_failures_are_counted_at_once_by_class() {
    let failing = ["", "TimeoutError", "ThrottlingException", "ValidationError", "Odd"];
    let healthy = [&["", ""][..]; 20];
    let lines = metrics_of(&[], &[&healthy[..], &[&failing]].concat());
    assert!(lines.len() < 10, "{lines:?}");
    assert_eq!(lines.iter().map(|line| line["Handled"]).sum::<u64>(), 41);
    let mut last = lines.last().unwrap().clone();
    last.remove("Handled");
    let expected = json!({
        "Failures": 4, "TransientFailures": 1, "ThrottledFailures": 1, "PermanentFailures": 1, "UnknownFailures": 1,
        "Retried": 3, "Parked": 1, "BreakerOpen": 0,
    });
    assert_eq!(json!(last), expected);
}

#[test]
fn an_open_breaker_its_holds_and_a_missing_policy_are_counted() {
    let lines =
        metrics_of(&[("BACKSTOP_BREAKER_SAMPLES", "2"), ("BACKSTOP_CONCURRENCY", "1")], &[&["TimeoutError"; 9]]);
    assert_eq!((lines[0]["BreakerOpened"], lines[0]["BreakerOpen"]), (1, 1));
    assert_eq!(lines[0]["Held"] + lines[0]["Retried"], 9);

    let lines = metrics_of(&[("BACKSTOP_POLICY", "/absent/policy.wasm")], &[&["ValidationError"]]);
    assert_eq!((lines[0]["PolicyFaults"], lines[0]["PolicyLoadFailures"] > 0), (1, true));
}

#[test]
fn they_can_be_turned_off_and_a_namespace_that_cloudwatch_drops_is_refused() {
    assert_eq!(metrics_of(&[("BACKSTOP_METRICS", "off")], &[&["TimeoutError"]]), []);
    let function =
        Function::start(command(example("scripted"), no_aws()).env("BACKSTOP_METRICS_NAMESPACE", "AWS/Mine"));
    let outcome = function.invoke("{}", TIMEOUT);
    assert!(!matches!(outcome.reply, Reply::Error(_)) && outcome.logs.contains("AWS/"), "{outcome:?}");
}

#[test]
fn the_docs_list_every_metric_and_the_templates_watch_real_ones() {
    let emitted: BTreeSet<_> = Metric::VARIANTS.iter().map(ToString::to_string).collect();
    let page = read("docs/operate/metrics.md");
    assert_eq!(find_all(r"`([A-Z][a-z]\w+)`[ ,]", page.split("## ").nth(1).unwrap()), emitted);

    let in_sam =
        find_all(r#"(?:"Backstop", "|Namespace: Backstop\s+MetricName: )(\w+)"#, &read("deploy/template.yaml"));
    assert!(in_sam.is_subset(&emitted), "{:?}", &in_sam - &emitted);
    let terraform = read("deploy/terraform/alarms.tf") + &read("deploy/terraform/dashboard.tf");
    assert_eq!(&find_all(r#""(\w+)""#, &terraform) & &emitted, in_sam);
}
