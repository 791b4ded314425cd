//! One run of a scenario.

mod faults;
mod ledger;
mod poller;
mod redrive;
mod sandbox;
mod store;
mod workers;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use backstop_driver::{Clock, Entry};
use backstop_engine::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::faults::Dice;
use self::ledger::Ledger;
use crate::{Backstop, Consumer, Sample, Scenario, Sqs, Summary};

/// 2030-01-01.
const START: Timestamp = Timestamp::from_millis(1_893_456_000_000);
const SQS_LATENCY: Duration = Duration::from_millis(10);
const MOST_SAMPLES: usize = 400;

/// What the parts of a run share.
struct World {
    scenario: Scenario,
    sqs: Sqs,
    queue: Arc<str>,
    dlq: Option<String>,
    store: Mutex<std::collections::HashMap<String, Entry>>,
    dice: Arc<Dice>,
    ledger: Mutex<Ledger>,
    start: Instant,
    /// Whether poison now succeeds.
    mended: AtomicBool,
}

/// Plays a scenario to its end in virtual time, on this thread, which must not be running tokio.
///
/// # Panics
/// If the scenario fails its [`check`](Scenario::check).
pub fn simulate(scenario: &Scenario, consumer: &dyn Consumer) -> Summary {
    simulate_with_progress(scenario, consumer, &|_| ())
}

/// [`simulate`], telling `progress` now and then how many messages have been handled or dead-lettered.
pub fn simulate_with_progress(scenario: &Scenario, consumer: &dyn Consumer, progress: &dyn Fn(u64)) -> Summary {
    play(scenario, async |world| poller::run(world, consumer, progress).await)
}

/// [`simulate`], with a polling worker for each instance. The fleet's timeout limits one handler call,
/// its batch size is a worker's concurrency, and a worker is asked to stop when its lifetime is over.
pub fn simulate_workers(scenario: &Scenario, consumer: &Backstop) -> Summary {
    play(scenario, async |world| workers::run(world, consumer).await)
}

/// `consume` returns when every message has been sent and has left the queue.
fn play(scenario: &Scenario, consume: impl AsyncFn(&Arc<World>)) -> Summary {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no I/O always builds").block_on(async {
        let world = Arc::new(World::new(scenario.clone()));
        let mut timeline = Vec::new();
        let phases = async {
            consume(&world).await;
            for round in 0..scenario.redrives {
                if round == 0 {
                    redrive::mend(&world).await;
                }
                // Nobody redrives again within one invocation's time, for which a lost claim still stands.
                sleep(scenario.fleet.timeout).await;
                if redrive::send_back(&world) == 0 {
                    break;
                }
                consume(&world).await;
                if round == 0 {
                    world.dice.end();
                }
            }
        };
        tokio::select! {
            biased;
            _ = timeout(scenario.horizon, phases) => {}
            never = world.watch(&mut timeline) => match never {},
        }
        timeline.push(world.sample());
        Summary { timeline, finished: world.start.elapsed(), ..ledger::close(&world) }
    })
}

impl World {
    fn new(scenario: Scenario) -> Self {
        let sqs = Sqs::new(Clock::virtual_from(START));
        sqs.stop_logging();
        sqs.set_latency(SQS_LATENCY);
        let (queue, dlq) = match scenario.max_receives {
            Some(max_receives) => {
                let (queue, dlq) = sqs.create_with_dlq(scenario.queue.clone(), max_receives);
                // Dead letters are counted at the end, however late that is.
                sqs.configure(&dlq, |spec| spec.retention = Duration::MAX);
                (queue, Some(dlq))
            }
            None => (sqs.create(scenario.queue.clone()), None),
        };
        let dice = Arc::new(Dice::new(&scenario));
        if scenario.chaos.sqs > 0.0 || scenario.chaos.crash > 0.0 {
            let dice = dice.clone();
            sqs.inject(move |_| dice.sqs_fault());
        }
        let ledger = Ledger::new(&scenario).into();
        let (store, mended) = Default::default();
        Self { scenario, sqs, queue: queue.into(), dlq, store, dice, ledger, start: Instant::now(), mended }
    }

    /// Sends the messages that have yet to be sent, each at its time.
    async fn produce(&self) {
        let sent = self.ledger.lock().sent;
        for number in sent..self.scenario.traffic.messages {
            let due = self.start + self.scenario.sent_after(number);
            if due > Instant::now() {
                sleep_until(due).await;
            }
            self.sqs.put(&self.queue, self.scenario.message(number)).expect("the scenario's messages are valid");
            self.ledger.lock().sent += 1;
        }
    }

    fn sample(&self) -> Sample {
        let ledger = self.ledger.lock();
        Sample {
            at: self.start.elapsed(),
            queued: self.sqs.depth(&self.queue).total(),
            handled: ledger.summary.handled,
            dead_letters: self.dlq.as_ref().map_or(0, |dlq| self.sqs.depth(dlq).total()),
            handler_calls: ledger.summary.handler_calls,
        }
    }

    /// Samples ever more sparsely, since the length of the run is not known beforehand.
    async fn watch(&self, timeline: &mut Vec<Sample>) -> Infallible {
        let mut interval = Duration::from_millis(125);
        loop {
            timeline.push(self.sample());
            if timeline.len() == MOST_SAMPLES {
                *timeline = timeline.iter().step_by(2).copied().collect();
                interval *= 2;
            }
            sleep_until(self.start + interval * timeline.len() as u32).await;
        }
    }
}
