//! The real worker, with a handler and a policy that go by a message's body.
//!
//! - `invalid…` fails for good, with a long stack trace.
//! - `broken…` always fails, and is retried after a second until it has had [`ATTEMPTS`].
//! - `flaky…` fails on its first two attempts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backstop_driver::{Driver, Sink, Until, Worker};
use backstop_engine::{Action, Case, Class, Failure, Job, Outcome, Verdict};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::rig::Rig;

/// More than the fewest that a dead-letter policy can allow.
pub(crate) const ATTEMPTS: u32 = 7;
pub(crate) const BACKOFF: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_mins(3);

/// What the workers of a test have done between them.
#[derive(Clone, Default)]
pub(crate) struct Log {
    calls: Arc<Mutex<Vec<(String, Instant)>>>,
    outcomes: Arc<Mutex<Vec<Outcome>>>,
}

impl Log {
    pub(crate) fn bodies(&self) -> Vec<String> {
        self.calls.lock().iter().map(|(body, _)| body.clone()).collect()
    }

    pub(crate) fn calls_for(&self, body: &str) -> Vec<Instant> {
        self.calls.lock().iter().filter(|(other, _)| other == body).map(|(_, at)| *at).collect()
    }

    pub(crate) fn count(&self, is_counted: impl Fn(&Outcome) -> bool) -> usize {
        self.outcomes.lock().iter().filter(|outcome| is_counted(outcome)).count()
    }

    /// How many messages have been handled or parked.
    pub(crate) fn finished(&self) -> usize {
        self.count(|outcome| matches!(outcome, Outcome::Handled | Outcome::Parked { .. }))
    }

    /// Runs a new worker, on a new connection, until `is_enough` holds after one of its batches.
    pub(crate) async fn work_until(&self, rig: &Rig, is_enough: impl Fn(&Self) -> bool) {
        let (broker, log) = (rig.connect(), self.clone());
        broker.prepare(&rig.queue).await.unwrap();
        let worker = Worker {
            queue: broker.describe(&rig.queue).await.unwrap(),
            driver: Driver::builder(broker, Arc::new(policy)).silent().build(),
            handler: Arc::new(move |job: Job| std::future::ready(log.handle(&job))),
            until: Until::Stopped,
        };
        let enough = Notify::new();
        let run = worker.run(enough.notified(), |report| {
            self.outcomes.lock().extend(report.decisions.iter().map(|decision| decision.outcome.clone()));
            if is_enough(self) {
                enough.notify_one();
            }
        });
        let ended = tokio::time::timeout(PATIENCE, run).await;
        ended.unwrap_or_else(|_| panic!("gave up after {:?}", self.outcomes.lock())).unwrap();
    }

    fn handle(&self, job: &Job) -> Result<(), Failure> {
        let body = job.message.body();
        self.calls.lock().push((body.into(), Instant::now()));
        if body.starts_with("invalid") {
            let stack = "  at checkLine (größe/prüfung.js:12:7)\n".repeat(150);
            return Err(Failure { stack, ..Failure::new("Invalid", "the order has no lines") });
        }
        let fails = body.starts_with("broken") || body.starts_with("flaky") && self.calls_for(body).len() <= 2;
        if fails { Err(Failure::new("Busy", "try later")) } else { Ok(()) }
    }
}

fn policy(case: &Case) -> Result<Verdict, String> {
    let (class, action) = match &*case.failure.error_type {
        "Invalid" => (Class::Permanent, Action::Park),
        _ if case.history.attempts >= ATTEMPTS => (Class::Transient, Action::Park),
        _ => (Class::Transient, Action::RetryAfter(BACKOFF)),
    };
    Ok(Verdict { class, action, rule: "test".into(), sign_of_outage: false, attempt_limit: None, from_stock: false })
}
