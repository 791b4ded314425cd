//! A worker on a runtime of its own, and the record of what it did.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use backstop_driver::{Driver, Purpose, Report, Until, Worker};
use backstop_engine::{Failure, Job, Message, Outcome, Settings};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::rig::name_of;
use crate::{Connection, Fixture, policy};

/// Generous, since a real broker can take long to notice a crash on a busy machine.
const PATIENCE: Duration = Duration::from_mins(2);

/// What the handler does, given a message's name and how often this consumer has seen it, from 1.
/// With None, it never returns.
pub(crate) type Script = dyn Fn(&str, usize) -> Option<Result<(), Failure>> + Send + Sync;

/// One call of the handler.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) message: Arc<Message>,
    pub(crate) attempt: u32,
    pub(crate) at: Instant,
    pub(crate) succeeded: bool,
}

/// What a consumer has done so far.
#[derive(Clone, Default)]
pub(crate) struct Record {
    pub(crate) calls: Vec<Call>,
    pub(crate) parked: usize,
    /// Retries that it has arranged with the broker.
    pub(crate) retries: usize,
    /// How many calls had been made when the breaker first opened.
    pub(crate) breaker_opened_after: Option<usize>,
}

impl Record {
    pub(crate) fn calls_of(&self, name: &str) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.name == name).collect()
    }

    /// The names of the messages that it has handled, in the order of their first successes.
    pub(crate) fn handled(&self) -> Vec<String> {
        let mut names = Vec::new();
        for call in self.calls.iter().filter(|call| call.succeeded) {
            if !names.contains(&call.name) {
                names.push(call.name.clone());
            }
        }
        names
    }

    /// The name in each call, sorted.
    pub(crate) fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.calls.iter().map(|call| call.name.clone()).collect();
        names.sort();
        names
    }

    fn add(&mut self, report: &Report) {
        for decision in &report.decisions {
            self.parked += usize::from(matches!(decision.outcome, Outcome::Parked { .. }));
            self.retries += usize::from(matches!(decision.outcome, Outcome::Waiting { hold: None, .. }));
        }
        if report.outage.is_some() {
            self.breaker_opened_after.get_or_insert(self.calls.len());
        }
    }
}

/// Dropping it is a crash.
pub(crate) struct Consumer {
    record: Arc<Mutex<Record>>,
    stop: oneshot::Sender<()>,
    alive: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Consumer {
    pub(crate) fn start<F: Fixture>(fixture: Arc<F>, settings: Settings, script: Arc<Script>) -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let ((stop, stopped), (alive, crashed)) = (oneshot::channel(), oneshot::channel());
        let work = work(fixture, settings, script, record.clone(), stopped);
        let thread = std::thread::spawn(move || {
            let runtime = crate::cases::runtime();
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = crashed => {}
                    () = work => {}
                }
            });
            runtime.shutdown_timeout(PATIENCE);
        });
        Self { record, stop, alive, thread }
    }

    pub(crate) fn record(&self) -> Record {
        self.record.lock().clone()
    }

    /// Waits until `is_done`, and panics with `what` if that takes too long.
    pub(crate) async fn until(&self, what: &str, is_done: impl Fn(&Record) -> bool) {
        let give_up = Instant::now() + PATIENCE;
        while !is_done(&self.record.lock()) {
            assert!(!self.thread.is_finished(), "the worker ended before {what}");
            assert!(
                Instant::now() < give_up,
                "gave up waiting until {what}; the calls were {:?}",
                self.record().names()
            );
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Lets it finish what it has begun.
    pub(crate) async fn stop(self) -> Record {
        drop(self.stop);
        join(self.thread).await;
        self.record.lock().clone()
    }

    /// Ends all its tasks where they stand. Its broker is dropped, and never closed.
    pub(crate) async fn crash(self) -> Record {
        drop(self.alive);
        join(self.thread).await;
        self.record.lock().clone()
    }
}

async fn join(thread: JoinHandle<()>) {
    let give_up = Instant::now() + PATIENCE;
    while !thread.is_finished() {
        assert!(Instant::now() < give_up, "the worker would not end");
        sleep(Duration::from_millis(20)).await;
    }
    thread.join().expect("the worker does not panic");
}

async fn work<F: Fixture>(
    fixture: Arc<F>,
    settings: Settings,
    script: Arc<Script>,
    record: Arc<Mutex<Record>>,
    stopped: oneshot::Receiver<()>,
) {
    let Connection { broker, queue } = fixture.connect(Purpose::Consume, &settings).await;
    let queue = broker.describe(&queue).await.expect("the queue can be described");
    let driver = Driver::builder(broker.clone(), Arc::new(policy::classify)).clock(broker.clock());
    let calls = record.clone();
    let handler = Arc::new(move |job: Job| {
        let result = call(&job, &*script, &mut calls.lock());
        async move {
            match result {
                Some(result) => result,
                None => std::future::pending().await,
            }
        }
    });
    let worker = Worker { driver: driver.settings(settings).silent().build(), queue, handler, until: Until::Stopped };
    let ran = worker.run(async { drop(stopped.await) }, |report| record.lock().add(report)).await;
    ran.expect("the worker runs until it is stopped");
}

fn call(job: &Job, script: &Script, record: &mut Record) -> Option<Result<(), Failure>> {
    let name = name_of(&job.message).to_owned();
    let result = script(&name, record.calls_of(&name).len() + 1);
    let succeeded = matches!(result, Some(Ok(())));
    record.calls.push(Call { name, message: job.message.clone(), attempt: job.attempt, at: Instant::now(), succeeded });
    result
}
