//! The whole cost of emptying a queue, since a peer that does less in one batch pays for it in later ones.
//!
//! Waits are skipped on the queue's clock only. Traffic that the outage guard would hold needs
//! the function's clock to move too, so `backstop simulate` measures that.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use backstop_tests::Function;
use serde_json::json;

use crate::Bench;
use crate::measure::cpu_time;
use crate::sides::{Side, Stage, TIMEOUT};
use crate::table::{Table, millis};
use crate::traffic::Failure::{Permanent, Transient};
use crate::traffic::Shape;

const BATCH: usize = 10;

pub(super) fn run(bench: &Bench) -> Result<()> {
    let traffic = Shape::healthy(bench.pick(10_000, 1000), 1000);
    println!(
        "Batches of ten, five receives, one instance with its cold start. SQS requests include Lambda's poller.\n"
    );
    let columns = ["Traffic", "Side", "Invocations", "Handler calls", "SQS requests", "Billed", "CPU", "Dead letters"];
    let mut table = Table::new(columns);
    for shape in [traffic, traffic.failing(1, Permanent), traffic.failing(25, Permanent), traffic.failing(1, Transient)]
    {
        for side in Side::ALL {
            table.row([shape.to_string(), side.name().into()].into_iter().chain(finish(bench, side, shape)?));
        }
    }
    table.print();
    Ok(())
}

fn finish(bench: &Bench, side: Side, shape: Shape) -> Result<[String; 6]> {
    let stage = Stage::new(false);
    let (sqs, queue) = (stage.sqs(), &stage.queue);
    let (calls, blip) = (stage.folder.path().join("calls"), stage.folder.path().join("blip"));
    let mut script = json!({ "fail": shape.failure.script() });
    if shape.failure == Transient {
        script["while"] = json!(blip);
    }
    fs::write(&blip, "")?;
    for message in shape.numbered(0..shape.records, script) {
        sqs.put(queue, message)?;
    }

    let function = Function::start_unconfined(side.command(bench, &stage, None).env("SCRIPTED_LOG", &calls));
    let (mut invocations, mut polls, mut billed) = (0, 0, Duration::ZERO);
    while let Some(wait) = sqs.ready_in(queue) {
        sqs.skip(wait);
        // Transient failures last until every message has had its first delivery.
        if invocations == shape.records / BATCH && blip.exists() {
            fs::remove_file(&blip)?;
        }
        let batch = sqs.take(queue, BATCH);
        polls += 1;
        if !batch.is_empty() {
            let deleted = sqs.tally(queue).deleted;
            let outcome = function.deliver(sqs, queue, &batch, TIMEOUT);
            polls += u64::from(sqs.tally(queue).deleted > deleted);
            let spent = if invocations == 0 { outcome.since_start } else { outcome.billed };
            // Lambda rounds up to the millisecond.
            billed += Duration::from_millis(spent.as_micros().div_ceil(1000) as u64);
            invocations += 1;
        }
    }

    let dead = sqs.depth(&stage.dlq).total() as usize;
    let poison = if shape.failure == Permanent { shape.records * shape.failing_percent / 100 } else { 0 };
    ensure!(dead == poison, "{side:?} left {dead} dead letters from {shape}");
    Ok([
        invocations.to_string(),
        fs::read_to_string(calls)?.lines().count().to_string(),
        (polls + sqs.counts().total()).to_string(),
        millis(billed),
        millis(cpu_time(function.pid())?),
        dead.to_string(),
    ])
}
