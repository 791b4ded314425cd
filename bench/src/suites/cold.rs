//! Cold starts.

use anyhow::{Result, ensure};
use backstop_tests::sqs_event;

use crate::Bench;
use crate::measure::{cpu_time, median};
use crate::sides::{Side, Stage, TIMEOUT};
use crate::table::{Table, times_row};
use crate::traffic::{Failure, Shape};

pub(super) fn run(bench: &Bench) -> Result<()> {
    compare(bench, "To a healthy reply", Shape::healthy(10, 1000), &Side::ALL)?;
    let parkers = [Side::Backstop, Side::Python("parking"), Side::Node("parking")];
    compare(bench, "To a parked message", Shape::healthy(1, 1000).failing(100, Failure::Permanent), &parkers)
}

fn compare(bench: &Bench, title: &'static str, shape: Shape, sides: &[Side]) -> Result<()> {
    let mut samples = vec![(Vec::new(), Vec::new()); sides.len()];
    for _ in 0..bench.pick(21, 5) {
        for (side, (wall, cpu)) in sides.iter().zip(&mut samples) {
            let stage = Stage::new(false);
            let event = sqs_event(&stage.queue, &stage.batch(shape.messages())).to_string();
            let function = side.start(bench, &stage);
            let outcome = function.invoke(event, TIMEOUT);
            cpu.push(cpu_time(function.pid())?);
            wall.push(outcome.since_start);
            let parked = stage.sqs().depth(&stage.dlq).total() as usize;
            let expected = shape.records * shape.failing_percent / 100;
            ensure!(outcome.failed_ids().is_empty() && parked == expected, "{side:?} parked {parked}: {outcome:#?}");
        }
    }
    let (wall, cpu): (Vec<_>, Vec<_>) = samples.into_iter().map(|(wall, cpu)| (median(wall), median(cpu))).unzip();
    let mut table = Table::new(Side::columns(title, sides));
    table.row(times_row("Wall, median", &wall));
    table.row(times_row("CPU, median", &cpu));
    table.print();
    Ok(())
}
