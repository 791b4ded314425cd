//! Replays what the live policy chooses, with nobody at a terminal.
//!
//! The work comes in short steps, which remember everything beside the journals. So any worker, or any invocation
//! of a scheduled function, can take the next one.

mod look;
mod memo;
mod progress;
mod settings;
mod trial;
mod trouble;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Report, Store, stored_guard};
use backstop_engine::{Delivery, Depth, Message, QueueInfo, Timestamp};
use backstop_host::{LivePolicy, Policy};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::memo::Memo;
pub use self::progress::Progress;
pub use self::settings::AutomaticSettings;
use self::trouble::Trouble;
use self::turn::Turn;
use crate::{DeadLetters, Error, Journals, OpenOptions, Plan, Redrive, Result, Service, Terms};

/// How often a step that is under way checks for an outage, and for another policy.
const WATCH_EVERY: Duration = Duration::from_secs(2);
/// What the rule evaluator and the SDK answer where the author wrote no filter. Built policies hold these words.
const NO_FILTER_REASONS: [&str; 2] = ["the policy has no [[redrive]] rules", "the policy has no redrive filter"];

/// The automatic redrive of one consumer's queue. It replays one message, and then four times as many as have
/// succeeded, until none is left, they come back or an outage begins.
///
/// ```no_run
/// # use backstop_dlq::{AutomaticRedrive, CancellationToken, Journals};
/// # async fn every_minute() -> Result<(), Box<dyn std::error::Error>> {
/// let aws = backstop_aws::Aws::default();
/// let journals = Journals::at("s3://acme-ops/journals", &aws)?;
/// let policy = backstop_host::LivePolicy::from_env(aws.clone())?;
/// let redrive = AutomaticRedrive::new(aws, "orders", journals, "the scheduler");
/// println!("{:?}", redrive.follow(&policy, &CancellationToken::new()).await?);
/// # Ok(()) }
/// ```
pub struct AutomaticRedrive {
    /// Its pace.
    pub settings: AutomaticSettings,
    /// The consumers' state table, which tells of their outages and their parked keys.
    pub state_table: Option<Arc<dyn Store>>,
    service: Service,
    queue: String,
    journals: Journals,
    who: String,
    /// What the consumer in this process last reported.
    own_trouble: Mutex<Trouble>,
}

impl AutomaticRedrive {
    /// `queue` is the consumer's own. All who redrive it must share `journals`, which will name this one `who`.
    pub fn new(service: impl Into<Service>, queue: &str, journals: Journals, who: &str) -> Self {
        Self {
            settings: AutomaticSettings::default(),
            state_table: None,
            service: service.into(),
            queue: queue.into(),
            journals,
            who: who.into(),
            own_trouble: Mutex::default(),
        }
    }

    /// Tells it how a batch of a consumer in this process went, so that it needs no table to know of an outage.
    pub fn observe(&self, report: &Report) {
        *self.own_trouble.lock() = Trouble { outage: report.outage, incidents: report.incidents.clone() };
    }

    /// Takes a [step](Self::step) with the policy that is published now, and logs it. Publishing another, or
    /// rolling back, cuts the step short.
    pub async fn follow(&self, live: &LivePolicy, stop: &CancellationToken) -> Result<Progress> {
        let read_at = self.service.clock.now();
        let Some(policy) = stop.run_until_cancelled(live.latest()).await else { return Ok(Progress::Interrupted) };
        let policy = policy.map_err(|error| Error::Refused(format!("cannot use the policy: {error}")))?;
        let stop = stop.child_token();
        let is_replaced = async || live.latest().await.is_ok_and(|latest| latest.hash() != policy.hash());
        let progress = watching(self.step_as_of(read_at, &policy, &stop), is_replaced, &stop).await?;
        progress.log(&self.queue, &policy.version());
        Ok(progress)
    }

    /// Does whatever is due, which is one look and one wave at most. Call it about once in each
    /// [interval](AutomaticSettings::interval). When nothing is due, it receives nothing and writes nothing.
    pub async fn step(&self, policy: &Policy, stop: &CancellationToken) -> Result<Progress> {
        self.step_as_of(self.service.clock.now(), policy, stop).await
    }

    /// `read_at` is when `policy` was known to be the published one.
    async fn step_as_of(&self, read_at: Timestamp, policy: &Policy, stop: &CancellationToken) -> Result<Progress> {
        let source = self.service.broker.describe(&self.queue).await?;
        let (address, stop) = (self.service.address(&source), stop.child_token());
        let queue = self.dead_letters_of(&source).await?.cancelled_by(&stop);
        let memo = Memo::read(&self.journals, &address).await?;
        if let Some(progress) = self.reason_to_wait(&memo, policy, &source, &queue).await? {
            return Ok(progress);
        }

        let plan = self.plan(policy);
        let terms = Terms { automatic: Some(address.clone()), ..plan.terms(&queue) };
        let lock = match self.journals.lock(&queue, &terms, &self.who).await {
            Err(Error::Busy(_)) => return Ok(Progress::Busy),
            lock => lock?,
        };
        let locked = async {
            // Another process may have taken this very step meanwhile, or one with a newer policy.
            let memo = Memo::read(&self.journals, &address).await?;
            if memo.policy_hash != policy.hash() && memo.policy_since > read_at {
                return Ok(Progress::Interrupted);
            }
            if let Some(progress) = self.reason_to_wait(&memo, policy, &source, &queue).await? {
                return Ok(progress);
            }
            Turn { redrive: self, policy, source: &source, queue: &queue, stop: &stop, terms, lock: &lock, memo }
                .take()
                .await
        };
        let progress = locked.await;
        lock.release().await;
        progress
    }

    async fn dead_letters_of(&self, source: &QueueInfo) -> Result<DeadLetters> {
        let has_none = || Error::Refused(format!("{} has no dead-letter queue to redrive from", source.id));
        let id = source.dead_letters.as_ref().ok_or_else(has_none)?;
        DeadLetters::open_with(self.service.clone(), id, OpenOptions { is_dlq: true, spend_receives: false }).await
    }

    /// None if there is work to do.
    async fn reason_to_wait(
        &self,
        memo: &Memo,
        policy: &Policy,
        source: &QueueInfo,
        queue: &DeadLetters,
    ) -> Result<Option<Progress>> {
        let (now, interval) = (queue.now(), self.settings.interval);
        let is_new_policy = memo.policy_hash != policy.hash();
        if is_new_policy && memo.trial.is_some() {
            return Ok(None);
        }
        if !has_filter(policy) {
            return Ok(Some(Progress::NoFilter));
        }
        let (stopped_until, retry_at) =
            (memo.stopped_until.get(policy.hash()), memo.retry_at.filter(|_| !is_new_policy));
        if let Some(until) = stopped_until.copied().max(retry_at).filter(|until| now < *until) {
            return Ok(Some(Progress::Resting { until }));
        }
        if !is_new_policy && memo.trial.is_none() && !memo.calls_for_a_look(queue.depth(), now, interval) {
            return Ok(Some(Progress::Idle));
        }
        let trial = memo.trial.as_ref();
        if self.is_in_outage(source, trial.map(|trial| trial.began)).await? {
            return Ok(Some(Progress::Outage));
        }
        let is_waiting = trial.is_some_and(|trial| !trial.wave.has_settled(self.depth_of(source), now, interval));
        Ok(is_waiting.then_some(Progress::Waiting))
    }

    async fn is_in_outage(&self, source: &QueueInfo, run_began: Option<Timestamp>) -> Result<bool> {
        let mut guards = vec![self.own_trouble.lock().clone()];
        if let Some(table) = &self.state_table {
            let shared = stored_guard(&**table, &source.id).await?;
            guards.extend(shared.map(|guard| Trouble { outage: guard.outage(), incidents: guard.incidents() }));
        }
        Ok(guards.iter().any(|guard| guard.holds_replays(self.depth_of(source), run_began, self.service.clock.now())))
    }

    fn depth_of(&self, queue: &QueueInfo) -> Option<Depth> {
        self.service.broker.knows_depth().then_some(queue.depth)
    }

    /// A manual redrive with the policy and no flags, and so with all its guards.
    fn plan(&self, policy: &Policy) -> Plan {
        let AutomaticSettings { rate, idempotency_window, .. } = self.settings;
        // Parked keys are in the broker's own store, if it has one.
        let store = self.service.broker.own_store().or_else(|| self.state_table.clone());
        let redrive = Redrive { rate: Some(rate), idempotency_window, store, ..Redrive::default() };
        Plan { task: redrive.into(), policy: Some(policy.clone()), who: self.who.clone(), ..Plan::default() }
    }
}

/// The stock policy, and any other that merely inherits the export, would keep everything. They cost no look.
fn has_filter(policy: &Policy) -> bool {
    let blank = Message::open("", Delivery::default());
    let verdict = policy.session().redrive_filter(&blank, None, Timestamp::default());
    policy.filters_redrives() && !verdict.is_ok_and(|verdict| NO_FILTER_REASONS.contains(&verdict.reason.as_str()))
}

/// Awaits `work`, and asks it to `stop` as soon as `is_over` says so.
async fn watching<T, F>(work: impl Future<Output = T>, is_over: impl Fn() -> F, stop: &CancellationToken) -> T
where
    F: Future<Output = bool>,
{
    let watch = async {
        sleep(WATCH_EVERY).await;
        while !is_over().await {
            sleep(WATCH_EVERY).await;
        }
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        done = work => done,
        never = watch => never,
    }
}
