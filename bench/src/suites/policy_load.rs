//! How long a policy takes to load, what that costs in memory, and how batches fare meanwhile.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use backstop_tests::{Function, Outcome, backstop, no_aws, sqs_event};

use crate::Bench;
use crate::measure::{cpu_time, median, peak_resident, resident};
use crate::sides::{Side, Stage, TIMEOUT};
use crate::table::{Table, megabytes, millis};
use crate::traffic::{Failure, Shape};

pub(super) fn run(bench: &Bench) -> Result<()> {
    let starts = (0..bench.pick(51, 11)).map(|_| time(&["policy", "explain", "stock", "--error-type=ValidationError"]));
    let stock = median(starts.collect::<Result<_>>()?);
    println!("From the start of a process to a verdict of the stock policy and its exit: {}.\n", millis(stock));

    println!("A new function gets healthy batches of ten, 10 ms apart, until it logs that its policy has loaded.\n");
    let mut table =
        Table::new(["Policy", "File", "Loaded after", "CPU", "Peak memory", "Memory after", "Healthy batch meanwhile"]);
    for language in bench.pick(&["javascript", "python"][..], &["javascript"]) {
        let (policy, cache) = (built(bench, language)?, tempfile::tempdir()?);
        table.row(load(bench, language, &policy, None)?);
        let filled = backstop(no_aws()).args(["policy", "inspect"]).arg(&policy).env(CACHE, cache.path()).output()?;
        ensure!(filled.status.success(), "{filled:?}");
        table.row(load(bench, &format!("{language}, cached"), &policy, Some(cache.path()))?);
    }
    table.print();
    Ok(())
}

const CACHE: &str = "BACKSTOP_POLICY_CACHE";

fn time(arguments: &[&str]) -> Result<Duration> {
    let mut command = backstop(no_aws());
    let start = Instant::now();
    let output = command.args(arguments).output()?;
    ensure!(output.status.success(), "{output:?}");
    Ok(start.elapsed())
}

/// The example policy in `language`, built once and kept with the peers.
fn built(bench: &Bench, language: &str) -> Result<PathBuf> {
    let policy = bench.peers.join(format!("policy-{language}.wasm"));
    if !policy.exists() {
        let project = tempfile::tempdir()?;
        // Not through `backstop`, which hides the settings that npm and pip may need.
        let command = || std::process::Command::new(backstop_tests::binary("backstop"));
        let folder = project.path().join("example");
        let made = command().args(["policy", "new", "--language", language]).arg(&folder).output()?;
        let built = command().args(["policy", "build"]).arg(&folder).arg("-o").arg(&policy).output()?;
        ensure!(built.status.success(), "{made:?} {built:?}");
    }
    Ok(policy)
}

fn load(bench: &Bench, label: &str, policy: &Path, cache: Option<&Path>) -> Result<[String; 7]> {
    let stage = Stage::new(false);
    let mut command = Side::Backstop.command(bench, &stage, None);
    command.env("BACKSTOP_POLICY", policy).env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024");
    let function = Function::start_unconfined(command.envs(cache.map(|folder| (CACHE, folder))));
    let invoke = |shape: Shape| -> Outcome {
        function.invoke(sqs_event(&stage.queue, &stage.batch(shape.messages())).to_string(), TIMEOUT)
    };

    let (healthy, mut batches) = (Shape::healthy(10, 1000), Vec::new());
    let loaded_after = loop {
        let outcome = invoke(healthy);
        ensure!(outcome.failed_ids().is_empty(), "{outcome:#?}");
        ensure!(outcome.since_start < TIMEOUT * 5 && !outcome.logs.contains("policy_load_failed"), "{outcome:#?}");
        batches.push(outcome.elapsed);
        if function.logs().contains("policy_loaded") {
            break outcome.since_start;
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    let cpu = cpu_time(function.pid())?;
    invoke(healthy.failing(10, Failure::Permanent));
    ensure!(stage.sqs().depth(&stage.dlq).total() == 1, "the policy parked nothing: {}", function.logs());

    let slowest = batches.iter().copied().max().unwrap_or_default();
    Ok([
        label.into(),
        megabytes(policy.metadata()?.len()),
        millis(loaded_after),
        millis(cpu),
        megabytes(peak_resident(function.pid())?),
        megabytes(resident(function.pid())?),
        format!("median {}, slowest {}", millis(median(batches)), millis(slowest)),
    ])
}
