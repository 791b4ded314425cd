//! Batches on warm instances.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use backstop_tests::{Function, Reply, sqs_event};
use bytes::Bytes;

use crate::Bench;
use crate::measure::{cpu_time, median};
use crate::sides::{Side, Stage, TIMEOUT};
use crate::table::{Table, times_row};
use crate::traffic::Failure::{Permanent, Transient};
use crate::traffic::Shape;

/// How long one side runs before the next has its turn.
const TURN: Duration = Duration::from_millis(40);

pub(super) fn healthy(bench: &Bench) -> Result<()> {
    let shape = Shape::healthy;
    let quick = [shape(10, 1000), shape(100, 1000)];
    let full = [
        shape(1, 100),
        shape(1, 1000),
        shape(1, 1 << 20),
        shape(10, 100),
        shape(10, 1000),
        shape(10, 1000).fifo(),
        shape(10, 100_000),
        shape(100, 100),
        shape(100, 1000),
        shape(100, 1000).fifo(),
        shape(100, 10_000),
        // Lambda's 6 MB leaves no room for larger bodies.
        shape(10_000, 100),
    ];
    grid(bench, bench.pick(&full[..], &quick))
}

pub(super) fn failing(bench: &Bench) -> Result<()> {
    let (small, usual) = (Shape::healthy(10, 1000), Shape::healthy(100, 1000));
    let quick = [usual.failing(1, Permanent), small.failing(50, Transient)];
    let full = [
        usual.failing(1, Transient),
        usual.failing(1, Permanent),
        usual.failing(50, Transient),
        usual.failing(50, Permanent),
        usual.failing(100, Transient),
        small.failing(50, Transient),
        small.failing(100, Transient),
        small.fifo().failing(50, Transient),
        Shape::healthy(10_000, 100).failing(1, Transient),
    ];
    println!(
        "The peers only list failures. Backstop also retries, delays or parks them, and at 100% its breaker opens.\n"
    );
    grid(bench, bench.pick(&full[..], &quick))
}

fn grid(bench: &Bench, shapes: &[Shape]) -> Result<()> {
    let mut tables = ["Wall, median", "CPU, mean"].map(|title| Table::new(Side::columns(title, &Side::ALL)));
    for &shape in shapes {
        let runners = Side::ALL.map(|side| {
            let stage = Stage::new(shape.fifo);
            Runner::new(side.start(bench, &stage), stage, shape)
        });
        for (table, times) in tables.iter_mut().zip(take_turns(bench, runners.into())?) {
            table.row(times_row(shape, &times));
        }
    }
    tables.iter().for_each(Table::print);
    Ok(())
}

/// Gives each runner's median billed time for a batch, and each one's mean CPU time.
pub(super) fn take_turns(bench: &Bench, mut runners: Vec<Runner>) -> Result<[Vec<Duration>; 2]> {
    let (warm_up, rounds) = bench.pick((10, 15), (4, 5));
    for round in 0..warm_up + rounds {
        for runner in &mut runners {
            if round == warm_up {
                runner.billed.clear();
                runner.cpu_before = cpu_time(runner.function.pid())?;
            }
            runner.take_turn()?;
        }
    }
    let cpu = |runner: &Runner| Ok((cpu_time(runner.function.pid())? - runner.cpu_before) / runner.billed.len() as u32);
    let cpu = runners.iter().map(cpu).collect::<Result<_>>()?;
    Ok([runners.into_iter().map(|runner| median(runner.billed)).collect(), cpu])
}

/// One function, invoked again and again with batches of one shape.
pub(super) struct Runner {
    function: Function,
    stage: Stage,
    shape: Shape,
    event: Bytes,
    billed: Vec<Duration>,
    cpu_before: Duration,
}

impl Runner {
    pub(super) fn new(function: Function, stage: Stage, shape: Shape) -> Self {
        Self { function, stage, shape, event: Bytes::new(), billed: Vec::new(), cpu_before: Duration::ZERO }
    }

    fn take_turn(&mut self) -> Result<()> {
        let (start, stage) = (Instant::now(), &self.stage);
        let failures = self.shape.records * self.shape.failing_percent / 100;
        while start.elapsed() < TURN {
            // A failure leads to calls on the queue, which need live receipts.
            if self.event.is_empty() || failures > 0 {
                self.event = sqs_event(&stage.queue, &stage.batch(self.shape.messages())).to_string().into();
            }
            let parked_before = stage.sqs().tally(&stage.dlq).sent;
            let outcome = self.function.invoke(self.event.clone(), TIMEOUT);
            let parked = (stage.sqs().tally(&stage.dlq).sent - parked_before) as usize;
            let unfinished = match outcome.reply {
                // Powertools fails the invocation if every record fails.
                Reply::Error(_) if failures == self.shape.records => failures,
                _ => outcome.failed_ids().len() + parked,
            };
            let held_too = self.shape.fifo && failures > 0 && unfinished > failures;
            ensure!(unfinished == failures || held_too, "{}: {unfinished} failed: {outcome:#?}", self.shape);
            self.billed.push(outcome.billed);
        }
        Ok(())
    }
}
