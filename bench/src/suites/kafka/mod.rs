//! Backstop's Rust worker beside other consumers that retry and park, on one node of Apache Kafka.

mod backlog;
mod side;

use anyhow::Result;
use backstop_tests::{KafkaNode, KafkaOptions};

use self::backlog::Backlog;
use self::side::{Outcome, Side};
use crate::Bench;
use crate::table::{Table, megabytes};

const EVERY_SIDE: [Side; 4] = [Side::Backstop, Side::Spring, Side::KafkaJs, Side::Bare];
const SLOW_HANDLER_MS: u64 = 5;

pub(super) fn run(bench: &Bench) -> Result<()> {
    println!(
        "Each side gets the same records of 200 bytes, on four partitions with 1,000 keys, and commits only what is \
         handled or parked. The clock runs from its first success until its last, and until every bad record is \
         parked. The broker shares the machine.\n"
    );
    let (small, slow) = bench.pick((40_000, 8000), (1000, 1000));
    let node = KafkaNode::start(KafkaOptions { full_speed: !bench.quick, ..KafkaOptions::default() });
    let runtime = tokio::runtime::Runtime::new()?;
    let race = |name: &str, records, poisoned, pause_ms, sides: &[Side]| -> Result<Vec<Outcome>> {
        let backlog = runtime.block_on(Backlog::load(&node, name, records, poisoned))?;
        sides.iter().map(|side| runtime.block_on(side.consume(bench, &backlog, pause_ms))).collect()
    };
    // The small backlog goes first, and warms the broker up.
    let shallow = race("shallow", small, true, 0, &EVERY_SIDE)?;
    let deep = race("deep", 10 * small, true, 0, &EVERY_SIDE)?;
    // The bare loop has one thread, so it is no match here.
    let waiting = race("waiting", slow, false, SLOW_HANDLER_MS, &EVERY_SIDE[..3])?;

    let columns = |first: &'static str| [first].into_iter().chain(EVERY_SIDE.map(Side::name));
    let mut speed = Table::new(columns("Records a second"));
    speed.row(speed_row(format!("Parsing {}, with 1% bad", 10 * small), 10 * small, &deep));
    speed.row(speed_row(format!("{SLOW_HANDLER_MS} ms for each of {slow}, in key order"), slow, &waiting));
    speed.print();

    let mut memory = Table::new(columns("Peak memory"));
    for (records, outcomes) in [(small, &shallow), (10 * small, &deep)] {
        let peaks = outcomes.iter().map(|outcome| megabytes(outcome.peak_bytes));
        memory.row([format!("Backlog of {records}")].into_iter().chain(peaks));
    }
    memory.print();
    Ok(())
}

fn speed_row(label: String, records: u64, outcomes: &[Outcome]) -> Vec<String> {
    let rate = |outcome: &Outcome| format!("{:.0}", records as f64 / outcome.time.as_secs_f64());
    let against = |peer: &Outcome| format!("{} ({:.2}x)", rate(peer), peer.time.div_duration_f64(outcomes[0].time));
    let mut row: Vec<_> = [label, rate(&outcomes[0])].into_iter().chain(outcomes[1..].iter().map(against)).collect();
    row.resize(1 + EVERY_SIDE.len(), "-".into());
    row
}
