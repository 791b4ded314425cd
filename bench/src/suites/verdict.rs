//! One verdict from a loaded rules policy, and from OPA on the same rules.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backstop_engine::{Case, Failure};
use backstop_host::{Policy, Scenario};
use backstop_tests::{backstop, no_aws};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Bench;
use crate::measure::median;
use crate::table::Table;

const KINDS: [&str; 5] = ["type", "code", "type and status", "type and text", "type and body field"];
/// The cheapest kind and the dearest. Each run of `opa bench` takes seconds.
const TIMED: [usize; 2] = [0, 4];

pub(super) fn run(bench: &Bench) -> Result<()> {
    println!("The rules take turns at five kinds of condition, and the failure matches the last rule of its kind.");
    println!("Backstop's median includes copying into the sandbox; OPA's is evaluation alone, of a parsed input.");
    println!("ns/op is the mean that `opa bench` prints first; it grows when the machine is busy.\n");
    let mut table = Table::new(["Rules", "Matches on", "Backstop", "OPA, median", "OPA, ns/op"]);
    for count in [5, 200] {
        let folder = TempDir::new()?;
        let policy = write_rules(folder.path(), count)?;
        for &kind in &TIMED[..bench.pick(2, 1)] {
            let number = count - KINDS.len() + kind;
            let (case, rule) = (matching(number), format!("r{number}"));
            let ours = time_ours(&policy, &case, &rule)?;
            let theirs = time_opa(bench, &folder.path().join("rules.rego"), &case, &rule)?;
            let against = |theirs: Duration| format!("{} ({:.1}x)", micros(theirs), theirs.div_duration_f64(ours));
            table.row([count.to_string(), KINDS[kind].into(), micros(ours)].into_iter().chain(theirs.map(against)));
        }
    }
    table.print();
    Ok(())
}

/// The conditions of one rule, in TOML and in Rego.
fn conditions(number: usize) -> (String, String) {
    let (by_type, by_type_in_rego) =
        (format!("error-type = 'Fault{number}'"), format!(r#"input.type == "Fault{number}""#));
    let with_type = |toml: &str, rego: &str| (format!("{by_type}\n{toml}"), format!("{by_type_in_rego}\n{rego}"));
    match number % KINDS.len() {
        0 => with_type("", ""),
        1 => (format!("code = 'Code{number}'"), format!(r#"input.code == "Code{number}""#)),
        2 => with_type("status = '5xx'", "input.status >= 500\ninput.status < 600"),
        3 => with_type("error-contains = 'is closed'", r#"contains(lower(input.message), "is closed")"#),
        _ => with_type("body.customer.tier = 'gold'", r#"json.unmarshal(input.body).customer.tier == "gold""#),
    }
}

/// A failure that rule `number` matches.
fn matching(number: usize) -> Case {
    let mut scenario = Scenario::default();
    scenario.failure = Failure::new(format!("Fault{number}"), "the ledger for March is closed");
    scenario.failure.code = Some(format!("Code{number}"));
    scenario.failure.status = Some(503);
    scenario.content.body =
        json!({ "id": "o-1", "customer": { "id": 7, "tier": "gold" }, "total": 39.9 }).to_string().into();
    scenario.case()
}

fn write_rules(folder: &Path, count: usize) -> Result<Policy> {
    const HEAD: &str = "package rules\ndefault verdict := {\"class\": \"unknown\", \"action\": \"retry\"}\nverdict";
    let (mut toml, mut rego) = (String::new(), Vec::new());
    for number in 0..count {
        let (in_toml, in_rego) = conditions(number);
        let verdict = json!({ "class": "permanent", "action": "park", "rule": format!("r{number}") });
        toml += &format!("[[rule]]\nname = 'r{number}'\n{in_toml}\nclass = 'permanent'\n");
        rego.push(format!(" := {verdict} if {{\n{in_rego}\n}}"));
    }
    fs::write(folder.join("rules.toml"), toml)?;
    fs::write(folder.join("rules.rego"), [HEAD, &rego.join(" else")].concat())?;
    let built = backstop(no_aws()).args(["policy", "build", "rules.toml"]).current_dir(folder).output()?;
    ensure!(built.status.success(), "{built:?}");
    Ok(Policy::from_file(folder.join("rules.wasm"))?)
}

fn time_ours(policy: &Policy, case: &Case, rule: &str) -> Result<Duration> {
    const CALLS: u32 = 20;
    let mut session = policy.session();
    ensure!(session.classify(case)?.rule == rule, "Backstop did not choose {rule}");
    let sample = |_| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| session.classify(black_box(case)).map(drop))?;
        Ok(start.elapsed() / CALLS)
    };
    Ok(median((0..10_000).map(sample).collect::<Result<_>>()?))
}

/// The median evaluation, and the mean of a whole operation.
fn time_opa(bench: &Bench, rules: &Path, case: &Case, rule: &str) -> Result<[Duration; 2]> {
    let (mut input, input_file) = (serde_json::to_value(&*case.failure)?, rules.with_extension("json"));
    input["body"] = case.message.body().into();
    fs::write(&input_file, input.to_string())?;
    let opa = |verb: &str| -> Result<Value> {
        let mut command = Command::new(bench.peers.join("opa/bin/opa"));
        command
            .args([verb, "--format=json", "data.rules.verdict", "--data"])
            .arg(rules)
            .arg("--input")
            .arg(&input_file);
        let output = command.output().context("OPA is not installed: run bench/install")?;
        ensure!(output.status.success(), "{output:?}");
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    ensure!(opa("eval")?["result"][0]["expressions"][0]["value"]["rule"] == rule, "OPA did not choose {rule}");
    let result = opa("bench")?;
    let figure = |pointer| result.pointer(pointer).and_then(Value::as_f64).context("opa bench lacks a figure");
    let nanos = [figure("/Extra/histogram_timer_rego_query_eval_ns_median")?, figure("/T")? / figure("/N")?];
    Ok(nanos.map(|nanos| Duration::from_secs_f64(nanos / 1e9)))
}

fn micros(span: Duration) -> String {
    format!("{:.2} µs", span.as_secs_f64() * 1e6)
}
