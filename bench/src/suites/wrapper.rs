//! What `backstop-wrap` adds to a plain handler.

use std::time::Duration;

use anyhow::{Result, ensure};
use backstop_tests::{Function, sqs_event};

use super::warm::{Runner, take_turns};
use crate::Bench;
use crate::measure::{anonymous, cpu_time, median, resident};
use crate::sides::{Side, Stage, TIMEOUT};
use crate::table::{Table, megabytes, millis};
use crate::traffic::{Failure, Shape};

/// None is the handler by itself.
const MODES: [Option<&str>; 4] = [None, Some("auto"), Some("batch"), Some("record")];
const USUAL: Shape = Shape::healthy(10, 1000);

pub(super) fn run(bench: &Bench) -> Result<()> {
    for (language, side) in [("Python", Side::Python("plain")), ("Node", Side::Node("plain"))] {
        let mut table = Table::new([language, "Unwrapped", "auto", "batch", "record"]);
        cold(bench, side, &mut table)?;
        let sizes = [USUAL, Shape::healthy(1, 1000), Shape::healthy(10, 100_000), Shape::healthy(1000, 1000)];
        for &shape in bench.pick(&sizes[..], &sizes[..1]) {
            let runners = MODES.map(|mode| {
                let stage = Stage::new(false);
                Runner::new(start(bench, side, &stage, mode), stage, shape)
            });
            let [wall, cpu] = take_turns(bench, runners.into())?;
            table.row(added(format!("{shape}, wall"), &wall));
            table.row(added(format!("{shape}, CPU"), &cpu));
        }
        table.print();
    }
    Ok(())
}

fn start(bench: &Bench, side: Side, stage: &Stage, mode: Option<&str>) -> Function {
    let wrapper = mode.map(|_| bench.packaged("backstop-wrap"));
    let mut command = side.command(bench, stage, wrapper.as_deref());
    Function::start_unconfined(command.env("BACKSTOP_MODE", mode.unwrap_or_default()))
}

/// Times a start and a first batch of one, and weighs the processes before and after a failure.
fn cold(bench: &Bench, side: Side, table: &mut Table) -> Result<()> {
    let (mut wall, mut cpu) = (MODES.map(|_| Vec::new()), MODES.map(|_| Vec::new()));
    let mut memory = [[0; MODES.len()]; 3];
    for round in 0..bench.pick(15, 5) {
        for (place, mode) in MODES.into_iter().enumerate() {
            let stage = Stage::new(false);
            let event = |shape: Shape| sqs_event(&stage.queue, &stage.batch(shape.messages())).to_string();
            let first = event(Shape::healthy(1, 1000));
            let function = start(bench, side, &stage, mode);
            let outcome = function.invoke(first, TIMEOUT);
            ensure!(outcome.failed_ids().is_empty(), "{outcome:#?}");
            wall[place].push(outcome.since_start);
            cpu[place].push(cpu_time(function.pid())?);
            if round == 0 {
                memory[0][place] = resident(function.pid())?;
                function.invoke(event(USUAL.failing(10, Failure::Permanent)), TIMEOUT);
                ensure!(stage.sqs().depth(&stage.dlq).total() == u64::from(mode.is_some()), "{}", function.logs());
                memory[1][place] = resident(function.pid())?;
                memory[2][place] = anonymous(function.pid())?;
            }
        }
    }
    table.row(added("Cold start, wall", &wall.map(median)));
    table.row(added("Cold start, CPU", &cpu.map(median)));
    let labels = ["Resident, healthy", "Resident, after a failure", "Of that, not pages of files"];
    for (label, [alone, wrapped @ ..]) in labels.into_iter().zip(memory) {
        let more = wrapped.map(|bytes| format!("+{}", megabytes(bytes.saturating_sub(alone))));
        table.row([label.into(), megabytes(alone)].into_iter().chain(more));
    }
    Ok(())
}

/// The unwrapped time, and how the others differ from it.
fn added(label: impl ToString, times: &[Duration]) -> Vec<String> {
    let alone = times[0];
    let signed = |time: &Duration| format!("{}{}", if *time < alone { '-' } else { '+' }, millis(time.abs_diff(alone)));
    [label.to_string(), millis(alone)].into_iter().chain(times[1..].iter().map(signed)).collect()
}
