//! One run of a scenario.

mod faults;
mod ledger;
mod poller;
mod sandbox;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::Timestamp;
use backstop_queue::{Clock, Entry};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use self::faults::Dice;
use self::ledger::Ledger;
use crate::{Consumer, Sample, Scenario, Sqs, Summary};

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
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no I/O always builds").block_on(async {
        let world = Arc::new(World::new(scenario.clone()));
        let mut timeline = Vec::new();
        tokio::select! {
            biased;
            _ = timeout(scenario.horizon, poller::run(&world, consumer, progress)) => {}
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
        Self { scenario, sqs, queue: queue.into(), dlq, store: Mutex::default(), dice, ledger, start: Instant::now() }
    }

    async fn produce(&self) {
        for number in 0..self.scenario.traffic.messages {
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
