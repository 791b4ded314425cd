//! The first release's settings.

use std::process::Output;
use std::time::Duration;

use backstop_engine::{Content, Vars};
use backstop_lambda::settings::Program;
use backstop_tests::{Front, Function, Mapping, backstop, command, example, no_aws};
use tempfile::TempDir;

/// Those for every program, each with its documented default or else a documented value.
const SHARED: &[(&str, &str)] = &[
    ("BACKSTOP_POLICY", "stock"),
    ("BACKSTOP_POLICY_REFRESH", "20s"),
    ("BACKSTOP_POLICY_TIMEOUT", "2s"),
    ("BACKSTOP_POLICY_OPTIONAL", "false"),
    ("BACKSTOP_HANDLER_TIMEOUT", "15m"),
    ("BACKSTOP_ORDER", "continue"),
    ("BACKSTOP_ORDER", "stall"),
    ("BACKSTOP_ORDER", "park-key"),
    ("BACKSTOP_IDEMPOTENCY", "message-id"),
    ("BACKSTOP_IDEMPOTENCY", "body.order.id"),
    ("BACKSTOP_IDEMPOTENCY_WINDOW", "30d"),
    ("BACKSTOP_ALLOW_DISCARD", "false"),
    ("BACKSTOP_MAX_ATTEMPTS", "100"),
    ("BACKSTOP_MAX_AGE", "2h"),
    ("BACKSTOP_MAX_DELAY", "12h"),
    ("BACKSTOP_QUICK_RETRIES", "2"),
    ("BACKSTOP_JITTER", "0.2"),
    ("BACKSTOP_GUARD", "true"),
    ("BACKSTOP_BREAKER_SAMPLES", "20"),
    ("BACKSTOP_BREAKER_SHARE", "0.9"),
    ("BACKSTOP_PROBE_INTERVAL", "30s"),
    ("BACKSTOP_MIN_HOLD", "1m"),
    ("BACKSTOP_FIFO_HOLD_OUT", "1h"),
    ("BACKSTOP_PARK_BUDGET", "20"),
    ("BACKSTOP_PARKS_PER_SUCCESS", "0.5"),
    ("BACKSTOP_PARK_REFILL", "7m"),
    ("BACKSTOP_LOG", "info"),
    ("BACKSTOP_LOG_BODIES", "false"),
];
const NOT_FOR_THE_WRAPPER: &[(&str, &str)] = &[("BACKSTOP_CONCURRENCY", "10")];
const FOR_LAMBDA: &[(&str, &str)] = &[("BACKSTOP_PAUSE_AFTER", "5m"), ("BACKSTOP_METRICS", "true")];
const FOR_THE_WRAPPER: &[(&str, &str)] = &[("BACKSTOP_MODE", "record"), ("BACKSTOP_MODE", "batch")];
/// Those that take a name or a path, of which no value is wrong in itself.
const FREE_TEXT: &[(&str, &str)] = &[
    ("BACKSTOP_STATE_TABLE", "state"),
    ("BACKSTOP_CONSUMER_VERSION", "orders:7"),
    ("BACKSTOP_METRICS_NAMESPACE", "Backstop"),
    ("BACKSTOP_POLICY_FALLBACK", "policy.wasm"),
    ("BACKSTOP_POLICY_SHADOW", "stock"),
    ("BACKSTOP_POLICY_CACHE", "compiled"),
    ("BACKSTOP_POLICY_KEYS", ""),
    ("BACKSTOP_NEXT_WRAPPER", "/opt/otel-instrument"),
    ("BACKSTOP_JOURNALS", "journals"),
];

fn work_with(settings: &[(&str, &str)]) -> Output {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("in.jsonl"), r#"{"order": {"id": "o-1"}}"#).unwrap();
    let run = ["run", "orders.db", "--input", "in.jsonl", "--", "true"];
    backstop(no_aws()).args(run).envs(settings.iter().copied()).current_dir(&folder).output().unwrap()
}

#[test]
fn a_worker_runs_with_them_all() {
    let output = work_with(&[NOT_FOR_THE_WRAPPER, SHARED].concat());
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 handled"), "{output:?}");
}

#[test]
fn a_function_runs_with_them_all() {
    let front = Front::default();
    let (queue, _) = front.sqs().create_with_dlq("orders", 20);
    front.map(Mapping::new(&queue));
    front.sqs().put(&queue, Content::new(r#"{"id": "o-1"}"#)).unwrap();
    let needs_no_table = |(name, _): &(&str, &str)| !["BACKSTOP_ORDER", "BACKSTOP_IDEMPOTENCY"].contains(name);
    let settings = [SHARED, NOT_FOR_THE_WRAPPER, FOR_LAMBDA].concat().into_iter().filter(needs_no_table);
    let function = Function::start(command(example("scripted"), front.endpoint()).envs(settings));
    let event = backstop_tests::sqs_event(&queue, &front.sqs().take(&queue, 1));
    assert!(function.invoke(event.to_string(), Duration::from_mins(1)).failed_ids().is_empty());
}

/// A setting that was dropped or renamed would take any value.
#[test]
fn each_is_still_read() {
    for (program, lists) in [
        (Program::RustFunction, vec![SHARED, FOR_LAMBDA, NOT_FOR_THE_WRAPPER]),
        (Program::Wrapper, vec![SHARED, FOR_LAMBDA, FOR_THE_WRAPPER]),
    ] {
        let start =
            |name, value| program.rehearse(&Vars::from_iter([("BACKSTOP_STATE_TABLE", "state"), (name, value)]));
        for (name, value) in lists.concat() {
            start(name, value).unwrap_or_else(|error| panic!("{program:?}: {error}"));
            let refusal = start(name, "s3://").expect_err(name).to_string();
            assert!(refusal.contains(name), "{program:?}: {refusal}");
        }
    }
}

#[test]
fn no_name_draws_a_warning() {
    let names = [SHARED, NOT_FOR_THE_WRAPPER, FOR_LAMBDA, FOR_THE_WRAPPER, FREE_TEXT].concat();
    let vars: Vars = names.into_iter().map(|(name, _)| (name, "set")).collect();
    assert_eq!((vars.refuse_misspelt(), vars.unknown_names().next()), (Ok(()), None));
}
