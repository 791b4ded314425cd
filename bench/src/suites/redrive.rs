//! `backstop dlq`: its speed beside `sqs-mover`, its rate limit, and its cost on a large backlog.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use backstop_driver::{Clock, Error};
use backstop_embedded::Embedded;
use backstop_engine::{Class, Content, Context, Failure, Outgoing, Reason};
use backstop_tests::{Front, backstop, command, no_aws};
use tempfile::TempDir;

use crate::Bench;
use crate::measure::{cpu_time, resident};
use crate::table::{Table, megabytes};

const LATENCY: Duration = Duration::from_millis(10);

/// A dead letter as Backstop parks it, of one of four causes.
fn dead_letter(number: usize, bytes: usize, source: &str, group: Option<usize>) -> Outgoing {
    let error_type = ["KeyError", "LedgerClosed", "TimeoutError", "ValueError"][number % 4];
    let now = Clock::default().now();
    let context = Context {
        id: format!("{number:036}"),
        source: source.into(),
        at: now,
        sent_at: Some(now),
        reason: Some(Reason::Permanent),
        class: Class::Permanent,
        rule: "bad-input".into(),
        error: Some(Failure::new(error_type, format!("order o-{number} has no price for line {}", number % 7))),
        attempts: 1,
        receives: 1,
        ..Context::default()
    };
    let content = Content { group: group.map(|group| group.to_string()), ..Content::new(format!("{number:>bytes$}")) };
    let content = context.attach_to(&content, &backstop_sqs::LIMITS).expect("there is room");
    Outgoing { deduplication_id: group.map(|_| number.to_string()), ..content.into() }
}

/// A full dead-letter queue on the model of SQS.
struct Backlog {
    front: Front,
    queue: String,
    dlq: String,
    count: usize,
    journals: TempDir,
}

impl Backlog {
    fn new(count: usize, bytes: usize, groups: Option<usize>) -> Result<Self> {
        let front = Front::default();
        let (queue, dlq) = front.sqs().create_with_dlq(if groups.is_some() { "orders.fifo" } else { "orders" }, 5);
        front.sqs().stop_logging();
        front.sqs().set_latency(LATENCY);
        for number in 0..count {
            front.sqs().put(&dlq, dead_letter(number, bytes, &queue, groups.map(|groups| number % groups)))?;
        }
        Ok(Self { front, queue, dlq, count, journals: TempDir::new()? })
    }

    fn redrive(self, rate: &str) -> Result<Usage> {
        let mut redrive = backstop(self.front.endpoint());
        redrive.args(["dlq", "redrive", &self.queue, "--yes", "--rate", rate, "--journals"]).arg(self.journals.path());
        self.moved_by(&mut redrive)
    }

    fn moved_by(&self, command: &mut Command) -> Result<Usage> {
        let usage = Usage::of(command)?;
        let depths = [&self.queue, &self.dlq].map(|queue| self.front.sqs().depth(queue).total());
        ensure!(depths == [self.count as u64, 0], "the queue and its dead-letter queue hold {depths:?}");
        Ok(usage)
    }
}

/// What a command took, from its start to its exit. Memory and CPU time are sampled every 5 ms.
#[derive(Default)]
struct Usage {
    wall: Duration,
    cpu: Duration,
    peak: u64,
}

impl Usage {
    fn of(command: &mut Command) -> Result<Self> {
        let (start, mut usage) = (Instant::now(), Self::default());
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut child =
            child.with_context(|| format!("cannot start {:?}: run bench/install", command.get_program()))?;
        loop {
            usage.cpu = cpu_time(child.id()).unwrap_or(usage.cpu);
            usage.peak = resident(child.id()).unwrap_or(0).max(usage.peak);
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "{:?} ended with {status}", command.get_args());
                return Ok(Self { wall: start.elapsed(), ..usage });
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn rate(&self, count: usize) -> f64 {
        count as f64 / self.wall.as_secs_f64()
    }

    fn row(&self, label: &str, count: usize) -> [String; 6] {
        let seconds = |span: Duration| format!("{:.2} s", span.as_secs_f64());
        let rate = format!("{:.0}", self.rate(count));
        [label.into(), count.to_string(), seconds(self.wall), rate, seconds(self.cpu), megabytes(self.peak)]
    }
}

const COLUMNS: [&str; 6] = ["Job", "Messages", "Time", "Messages/s", "CPU time", "Peak memory"];

pub(super) fn speed(bench: &Bench) -> Result<()> {
    println!("Times include each program's start. Backstop also flushes its journal to disk before each delete.\n");
    let (few, many) = bench.pick((2000, 20_000), (500, 2000));
    let backlog = Backlog::new(few, 200, None)?;
    let mut mover = command(bench.peers.join("redrive/bin/sqsmover"), backlog.front.endpoint());
    let peer = backlog.moved_by(mover.args(["--source", "orders-dlq", "--dest", "orders"]))?;
    let ours = Backlog::new(few, 200, None)?.redrive("unlimited")?;

    let mut table = Table::new(COLUMNS);
    table.row(peer.row("sqs-mover", few));
    table.row(ours.row(&format!("Backstop ({:.1}x)", ours.rate(few) / peer.rate(few)), few));
    table.row(Backlog::new(many, 200, None)?.redrive("unlimited")?.row("Backstop", many));
    table.row(Backlog::new(many, 200, Some(500))?.redrive("unlimited")?.row("Backstop, FIFO in 500 groups", many));
    table.row(Backlog::new(few / 10, 200, Some(1))?.redrive("unlimited")?.row("Backstop, FIFO in one group", few / 10));
    for rate in [100, 1000] {
        let count = rate * bench.pick(8, 3);
        table.row(Backlog::new(count, 200, None)?.redrive(&rate.to_string())?.row(&format!("--rate {rate}"), count));
    }
    table.print();
    Ok(())
}

pub(super) fn backlog(bench: &Bench) -> Result<()> {
    let mut table = Table::new(COLUMNS);
    let count = bench.pick(100_000, 5000);
    let backlog = Backlog::new(count, 10_000, None)?;
    let summary = Usage::of(backstop(backlog.front.endpoint()).args(["dlq", "summary", &backlog.queue]))?;
    table.row(summary.row("Summary on SQS, 10 kB each", count));
    table.row(backlog.redrive("unlimited")?.row("Redrive on SQS, 10 kB each", count));

    for count in bench.pick([100_000, 1_000_000], [5000, 50_000]) {
        let folder = tempfile::tempdir_in(&bench.peers)?;
        let path = folder.path().join("orders.db");
        let file = Embedded::create(&path)?;
        file.ensure_queue("orders", Default::default())?;
        let letters = (0..count).map(|number| Ok::<_, Error>(dead_letter(number, 200, "orders", None)));
        file.load("orders-dlq", None, letters)?;
        drop(file);
        let summary = Usage::of(backstop(no_aws()).args(["dlq", "summary"]).arg(&path))?;
        table.row(summary.row("Summary on the embedded queue", count));
    }
    table.print();
    Ok(())
}
