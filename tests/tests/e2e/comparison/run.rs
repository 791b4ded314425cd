//! Plays a cell once, as Lambda's poller would, until its queue is empty.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use backstop_engine::{Content, Delivery, Outgoing, Timestamp};
use backstop_sim::{QueueSpec, Sqs};
use backstop_tests::{Front, Mapping, Outcome, Reply, SkippingClock, binary, peers, sqs_event};
use serde_json::json;
use tempfile::TempDir;

use super::cell::Cell;
use super::dependency::Dependency;
use super::handlers::{self, MANAGES_VISIBILITY};
use super::instance::{Instance, Surroundings};
use super::score::Score;
use super::silence::Silence;

/// More than any cell needs, unless its messages go round for ever.
const MOST_INVOCATIONS: usize = 1000;
/// Invocations start halfway between polls, so that a stray millisecond cannot change which messages share a batch.
const POLL_EVERY: Duration = Duration::from_millis(100);

pub(super) fn plain(cell: &Cell) -> Score {
    Run::new(cell, None).play()
}

/// Behind the wrapper that was just built, or the one that `COMPARE_WRAPPER` names.
pub(super) fn wrapped(cell: &Cell) -> Score {
    let wrapper = env::var_os("COMPARE_WRAPPER").map_or_else(|| binary("backstop-wrap"), PathBuf::from);
    Run::new(cell, Some(&wrapper)).play()
}

struct Run<'a> {
    cell: &'a Cell,
    wrapper: Option<&'a Path>,
    package: TempDir,
    front: Front,
    queue: String,
    dlq: String,
    start: Timestamp,
    sent: usize,
    instance: Option<Instance>,
    around: Surroundings<'a>,
}

impl<'a> Run<'a> {
    fn new(cell: &'a Cell, wrapper: Option<&'a Path>) -> Self {
        let clock = SkippingClock::default();
        let start = clock.now();
        let front = Front::start(&Sqs::new(clock.clock()));
        let name = if cell.fifo { "orders.fifo" } else { "orders" };
        let spec = QueueSpec { visibility: cell.visibility(), content_deduplication: true, ..QueueSpec::new(name) };
        let (queue, dlq) = front.sqs().create_with_dlq(spec, cell.max_receives);
        front.map(Mapping::new(&queue));
        let around = Surroundings { clock, dependency: Dependency::new(cell, start), silence: Silence::new() };
        Self { cell, wrapper, package: handlers::package(), front, queue, dlq, start, sent: 0, instance: None, around }
    }

    fn play(mut self) -> Score {
        let mut invocations = 0;
        while let Some(batch) = self.next_batch() {
            invocations += 1;
            assert!(invocations <= MOST_INVOCATIONS, "{}: the queue never empties", self.cell);
            self.deliver(&batch);
        }
        Score::count(self.cell, &self.around.dependency.books, &self.front.sqs().bodies(&self.dlq), invocations)
    }

    /// Skips ahead until there are messages to receive. None when there will be no more.
    fn next_batch(&mut self) -> Option<Vec<Delivery>> {
        loop {
            let polls = self.around.clock.now().since(self.start).as_millis().div_ceil(POLL_EVERY.as_millis());
            self.around.clock.skip_to(self.start + POLL_EVERY * polls as u32);
            let next_send = self.send_due_orders();
            let batch = self.front.sqs().take(&self.queue, self.cell.batch_size);
            if !batch.is_empty() {
                self.around.clock.skip_to(self.around.clock.now() + POLL_EVERY / 2);
                return Some(batch);
            }
            let next_return = self.front.sqs().ready_in(&self.queue).map(|wait| self.around.clock.now() + wait);
            self.around.clock.skip_to(next_send.into_iter().chain(next_return).min()?);
        }
    }

    /// Gives the time of the next order to send.
    fn send_due_orders(&mut self) -> Option<Timestamp> {
        loop {
            let order = self.cell.traffic.orders.get(self.sent)?;
            let due = self.start + order.sent_after;
            if due > self.around.clock.now() {
                return Some(due);
            }
            let group = self.cell.fifo.then(|| format!("customer-{}", order.group));
            let content = Content { group, ..Content::new(json!({ "order": self.sent }).to_string()) };
            self.front.sqs().put(&self.queue, Outgoing::from(content)).unwrap();
            self.sent += 1;
        }
    }

    fn deliver(&mut self, batch: &[Delivery]) {
        let instance = self.instance.take().unwrap_or_else(|| {
            self.around.dependency.books.instance += 1;
            Instance::start(self.command(), &self.around.clock)
        });
        let began = self.around.clock.now();
        let outcome = instance.invoke(sqs_event(&self.queue, batch).to_string(), self.cell.timeout, &mut self.around);
        self.trace(began, batch, &outcome);
        match outcome.reply {
            Reply::Response(_) => self.delete_unlisted(batch, &outcome),
            Reply::InitError(_) => panic!("{}: the function cannot start: {outcome:#?}", self.cell),
            Reply::Error(_) | Reply::TimedOut | Reply::Exited(_) => {}
        }
        self.instance = Some(instance).filter(|instance| outcome.reply != Reply::TimedOut && instance.is_alive());
    }

    fn delete_unlisted(&self, batch: &[Delivery], outcome: &Outcome) {
        let failed = BTreeSet::from_iter(outcome.failed_ids());
        let done: Vec<_> = batch.iter().filter(|delivery| !failed.contains(&delivery.id)).collect();
        assert_eq!(done.len() + failed.len(), batch.len(), "{}: an unknown id is listed: {outcome:#?}", self.cell);
        for delivery in done {
            // If the receipt has expired, the message comes again.
            let _ = self.front.sqs().remove(&self.queue, &delivery.receipt);
        }
    }

    fn command(&self) -> Command {
        let Cell { handler, reachable, mode, .. } = self.cell;
        let endpoint = if *reachable { self.front.endpoint().to_owned() } else { self.around.silence.endpoint() };
        let root = self.package.path();
        let mut command = handler.language.command(&peers(), root, handler.entry, self.wrapper, &endpoint);
        command.env("DEPENDENCY", self.around.dependency.address()).envs(mode.map(|mode| ("BACKSTOP_MODE", mode)));
        if *handler == MANAGES_VISIBILITY {
            // It cannot work without SQS, so it keeps that one route.
            command.env("AWS_ENDPOINT_URL_SQS", self.front.endpoint()).env("QUEUE_URL", self.front.url(&self.queue));
        }
        command
    }

    /// With `COMPARE_TRACE` set, prints an invocation: its records as order/receive, its reply and its log.
    fn trace(&self, began: Timestamp, batch: &[Delivery], outcome: &Outcome) {
        if env::var_os("COMPARE_TRACE").is_some() {
            let side = if self.wrapper.is_some() { "wrapped" } else { "plain" };
            let (from, to) = (began.since(self.start), self.around.clock.now().since(self.start));
            let record =
                |each: &Delivery| format!("{}/{}", super::score::order_in(&each.content.body), each.receive_count);
            let real = outcome.billed;
            let records = Vec::from_iter(batch.iter().map(record)).join(" ");
            eprintln!(
                "== {side} {from:?} to {to:?} ({real:.2?} real): {records}\n{}-> {:?}",
                outcome.logs, outcome.reply
            );
        }
    }
}
