//! Resident memory over a long life.

use anyhow::{Result, ensure};
use backstop_tests::sqs_event;
use bytes::Bytes;

use crate::Bench;
use crate::measure::resident;
use crate::sides::{Side, Stage, TIMEOUT};
use crate::table::{Table, megabytes};
use crate::traffic::{Failure, Shape};

pub(super) fn run(bench: &Bench) -> Result<()> {
    println!("Batches of ten 1 kB records. One batch in a hundred, from the first on, has an invalid record.\n");
    let marks = bench.pick(&[1, 1000, 10_000, 50_000, 100_000][..], &[1, 1000, 3000]);
    // The peers are there for their level, which they reach early.
    let peer_marks = &marks[..3];
    let columns =
        Side::ALL.iter().map(|side| grow(bench, *side, if *side == Side::Backstop { marks } else { peer_marks }));
    let columns = columns.collect::<Result<Vec<_>>>()?;

    let mut table = Table::new(Side::columns("Invocations", &Side::ALL));
    for (row, mark) in marks.iter().enumerate() {
        let ours = columns[0][row];
        let against = |peer: &u64| format!("{} ({:.2}x)", megabytes(*peer), *peer as f64 / ours as f64);
        let peers = columns[1..].iter().map(|column| column.get(row).map(against).unwrap_or_default());
        table.row([mark.to_string(), megabytes(ours)].into_iter().chain(peers));
    }
    table.print();
    Ok(())
}

/// Resident bytes after each of `marks` invocations.
fn grow(bench: &Bench, side: Side, marks: &[usize]) -> Result<Vec<u64>> {
    let stage = Stage::new(false);
    let event = |shape: Shape| Bytes::from(sqs_event(&stage.queue, &stage.batch(shape.messages())).to_string());
    let shape = Shape::healthy(10, 1000);
    let healthy = event(shape);
    let function = side.start(bench, &stage);
    let mut sizes = Vec::new();
    for number in 0..marks[marks.len() - 1] {
        let payload = if number % 100 == 0 { event(shape.failing(10, Failure::Permanent)) } else { healthy.clone() };
        let outcome = function.invoke(payload, TIMEOUT);
        ensure!(outcome.failed_ids().len() <= 1, "{side:?} failed healthy records: {outcome:#?}");
        if marks.contains(&(number + 1)) {
            sizes.push(resident(function.pid())?);
        }
    }
    let parked = stage.sqs().depth(&stage.dlq).total();
    ensure!(side != Side::Backstop || parked > 0, "Backstop parked nothing, so its policy may not be loaded");
    Ok(sizes)
}
