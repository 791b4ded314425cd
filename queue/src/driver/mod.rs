//! The one driver: it runs a batch through the handler, the policy, the engine and the queue.

mod claims;
mod keys;
mod lanes;
mod log;
mod loggable;
mod queue_state;
mod settle;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use backstop_engine::{
    Arrival, Batch, Classifier, Decision, Outage, Policies, PolicyNews, QueueInfo, Settings, Signal, Timestamp, Tracker,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::lanes::{LaneThreads, panic_failure};
pub use self::log::DECISION_TARGET;
use self::queue_state::QueueState;
use crate::{Broker, Bulk, Clock, Handler, Result, Store};

/// The longest that the driver waits for any one step on a queue or a store.
const CALL_LIMIT: Duration = Duration::from_secs(10);

/// How much time a batch has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// The report must be ready by then, as in Lambda.
    Until(Timestamp),
    /// The messages are hidden for this long, and the driver renews that while handlers run.
    Lease(Duration),
}

/// What became of a batch.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// One for each delivery, in order.
    pub decisions: Vec<Decision>,
    /// Changes in the outage guard.
    pub signals: Vec<Signal>,
    /// The outage, if the breaker is open.
    pub outage: Option<Outage>,
    /// Changes to the policy.
    pub policy_news: PolicyNews,
}

/// Carries out the engine's decisions. Lambda, the wrapper, the worker and the simulator all use it.
///
/// ```
/// # use std::sync::Arc;
/// # use backstop_engine::*;
/// # use backstop_queue::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let policy = |_: &Case| Err("never asked: nothing fails".to_string());
/// let driver = Driver::builder(Arc::new(Embedded::in_memory()?), Arc::new(policy)).build();
///
/// let arrival = Arrival { deliveries: vec![Delivery::default()], ..Arrival::default() };
/// let handler = Arc::new(|_: Job| async { Ok(()) });
/// let report = driver.process(arrival, handler, Allowance::Lease(std::time::Duration::from_secs(30))).await;
/// assert_eq!(report.decisions[0].outcome, Outcome::Handled);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Driver(Arc<Parts>);

/// Sets up a [`Driver`].
pub struct DriverBuilder(Parts);

struct Parts {
    broker: Arc<dyn Broker>,
    policies: Arc<dyn Policies>,
    settings: Arc<Settings>,
    clock: Clock,
    store: Option<Arc<dyn Store>>,
    lane_threads: Option<Arc<dyn LaneThreads>>,
    seeds: Mutex<fastrand::Rng>,
    queues: Mutex<HashMap<Arc<str>, Arc<QueueState>>>,
    winding_down: AtomicBool,
}

impl DriverBuilder {
    /// Replaces the default settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self(Parts { settings: Arc::new(settings), ..self.0 })
    }

    /// Replaces the system clock.
    pub fn clock(self, clock: Clock) -> Self {
        Self(Parts { clock, ..self.0 })
    }

    /// Gives it the store that idempotency and `park-key` need. Without one, they hold every message.
    pub fn store(self, store: Arc<dyn Store>) -> Self {
        Self(Parts { store: Some(store), ..self.0 })
    }

    /// Makes its jitter repeatable.
    pub fn seed(self, seed: u64) -> Self {
        Self(Parts { seeds: Mutex::new(fastrand::Rng::with_seed(seed)), ..self.0 })
    }

    /// Runs handlers on these threads instead of as tasks, so that one which blocks stops no other.
    pub fn lane_threads(self, threads: Arc<dyn LaneThreads>) -> Self {
        Self(Parts { lane_threads: Some(threads), ..self.0 })
    }

    /// Overrides the `concurrency` of the settings that it has, for a handler that is one process.
    pub fn one_call_at_a_time(mut self) -> Self {
        Arc::make_mut(&mut self.0.settings).concurrency = 1;
        self
    }

    /// The driver.
    pub fn build(self) -> Driver {
        Driver(Arc::new(self.0))
    }
}

impl Driver {
    /// Starts with default settings, the system clock and no store.
    pub fn builder(broker: Arc<dyn Broker>, policies: Arc<dyn Policies>) -> DriverBuilder {
        DriverBuilder(Parts {
            broker,
            policies,
            settings: Arc::default(),
            clock: Clock::default(),
            store: None,
            lane_threads: None,
            seeds: Mutex::default(),
            queues: Mutex::default(),
            winding_down: AtomicBool::new(false),
        })
    }

    /// Its settings.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Its clock.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Its broker.
    pub fn broker(&self) -> &dyn Broker {
        &*self.0.broker
    }

    /// The outage on `queue`, while its breaker is open.
    pub fn outage(&self, queue: &str) -> Option<Outage> {
        self.queue_state(queue).tracker.lock().outage()
    }

    /// Opens the breaker on `queue` for an outage that another instance found, with a probe due at once.
    pub fn assume_outage(&self, queue: &str) {
        self.queue_state(queue).tracker.lock().assume_outage(self.0.clock.now());
    }

    /// The settings of `queue`, as read within the last minute.
    pub async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        self.queue_state(queue).describe(&self.0, CALL_LIMIT).await.source.clone()
    }

    /// Lets running handlers end, but starts no more.
    pub fn wind_down(&self) {
        self.0.winding_down.store(true, Ordering::Relaxed);
    }

    /// Decides on every message of a batch and makes the sends and hides that follow.
    ///
    /// It deletes nothing. The caller [acknowledges](Self::acknowledge), or has Lambda do so.
    pub async fn process(&self, arrival: Arrival, handler: Arc<dyn Handler>, allowance: Allowance) -> Report {
        self.process_in_lanes(arrival, handler, allowance, self.0.settings.concurrency).await
    }

    pub(crate) async fn process_in_lanes(
        &self,
        arrival: Arrival,
        handler: Arc<dyn Handler>,
        allowance: Allowance,
        most_lanes: usize,
    ) -> Report {
        let parts = &self.0;
        let queue = self.queue_state(&arrival.queue);
        let now = parts.clock.now();
        let seed = parts.seeds.lock().u64(..);
        let batch = Batch::new(arrival, parts.settings.clone(), &mut queue.tracker.lock(), now, seed);
        let run = Arc::new(Run {
            parts: parts.clone(),
            classifier: parts.policies.for_batch().into(),
            batch: Mutex::new(batch),
            times: Times::new(allowance, now),
            renewed_at: Mutex::new(now),
            lanes: AtomicUsize::new(0),
            most_lanes: if handler.width() > 1 { 1 } else { most_lanes },
            lane_event: Notify::new(),
            wants_lane: AtomicBool::new(false),
            halted: AtomicBool::new(false),
            queue,
            handler,
        });

        run.read_keys().await;
        loop {
            run.work().await;
            if run.batch.lock().is_settled() {
                break;
            }
            run.settle().await;
            // A long FIFO group could go on parking, a round for each message.
            if parts.clock.now() >= run.times.last_round {
                break;
            }
        }
        run.store_keys().await;

        let report = run.with(|batch, tracker, _| Report {
            decisions: batch.finish(tracker),
            signals: tracker.take_signals(),
            outage: tracker.outage(),
            policy_news: parts.policies.take_news(),
        });
        log::report(&report, &run.queue, &parts.settings);
        report
    }

    /// Deletes the deliveries that `report` releases. One that stays is only delivered again.
    pub async fn acknowledge(&self, queue: &str, report: &Report, limit: Duration) {
        let released = report.decisions.iter().filter(|decision| decision.outcome.releases());
        let receipts: Vec<_> = released.map(|decision| decision.message.delivery.receipt.clone()).collect();
        let results = Bulk::new(self.broker(), queue, limit.min(CALL_LIMIT)).delete(&receipts).await;
        log::not_deleted(queue, &results);
    }

    fn queue_state(&self, queue: &str) -> Arc<QueueState> {
        let mut queues = self.0.queues.lock();
        if let Some(state) = queues.get(queue) {
            return state.clone();
        }
        let state = Arc::new(QueueState::new(queue.into(), &self.0.settings));
        queues.insert(state.id.clone(), state.clone());
        state
    }
}

/// One batch on its way through the driver.
struct Run {
    parts: Arc<Parts>,
    queue: Arc<QueueState>,
    handler: Arc<dyn Handler>,
    classifier: tokio::sync::Mutex<Box<dyn Classifier>>,
    batch: Mutex<Batch>,
    times: Times,
    /// When the lease last began.
    renewed_at: Mutex<Timestamp>,
    /// Lanes that are running. Each takes one job after another.
    lanes: AtomicUsize,
    most_lanes: usize,
    /// A lane has ended, or has started to wait while jobs are left.
    lane_event: Notify,
    wants_lane: AtomicBool,
    /// The handler can take no more of this batch.
    halted: AtomicBool,
}

impl Run {
    fn with<T>(&self, step: impl FnOnce(&mut Batch, &mut Tracker, Timestamp) -> T) -> T {
        step(&mut self.batch.lock(), &mut self.queue.tracker.lock(), self.parts.clock.now())
    }

    /// The time for one call. It leaves some for another, should this one hang.
    fn call_limit(&self) -> Duration {
        self.parts.clock.until(self.times.deadline).mul_f64(0.6).min(CALL_LIMIT)
    }
}

struct Times {
    /// Handlers are stopped.
    cutoff: Timestamp,
    /// Lanes that have not ended by themselves are left behind.
    lanes_gone: Timestamp,
    /// No further round starts.
    last_round: Timestamp,
    deadline: Timestamp,
    lease: Option<Duration>,
}

impl Times {
    fn new(allowance: Allowance, now: Timestamp) -> Self {
        let (deadline, lease) = match allowance {
            Allowance::Until(deadline) => (deadline, None),
            // One receive cannot hide a message for more than 12 hours.
            Allowance::Lease(lease) => (now + Duration::from_hours(11), Some(lease)),
        };
        let total = deadline.since(now);
        // Enough to make a first AWS client and a few calls on a small function.
        let reserve = (total / 5).clamp(Duration::from_millis(750), Duration::from_secs(10)).min(total / 2);
        let cutoff = deadline - reserve;
        Self { cutoff, lanes_gone: cutoff + reserve / 5, last_round: deadline - reserve / 3, deadline, lease }
    }
}
