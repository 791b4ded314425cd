//! Runs a batch's jobs in lanes, each of which takes one job after another.
//!
//! A batch starts with one lane and gains more only when a handler waits or blocks, so quick
//! handlers pay for no scheduling.

use std::any::Any;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use backstop_engine::{Ending, Failure, Job, Ruling, Stage, Timestamp};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::Run;
use crate::{Bulk, Hide};

/// A lane that has neither ended nor waited by now is taken to be blocking its thread.
const BLOCKING_AFTER: Duration = Duration::from_millis(5);

/// Runs lanes where they cannot block the driver or each other.
pub trait LaneThreads: Send + Sync {
    /// Starts a lane and returns at once. `first` says that its batch has no other lane running.
    fn run(&self, lane: BoxFuture<'static, ()>, first: bool);
}

impl Run {
    /// Runs jobs until none can run, or time is up.
    pub(super) async fn work(self: &Arc<Self>) {
        let clock = &self.parts.clock;
        // Dropping this stops the lanes that are tasks.
        let mut lanes = JoinSet::new();
        let mut more = 1;
        loop {
            let renew_at = self.renew_if_due().await;
            let free = self.most_lanes.saturating_sub(self.lanes.load(SeqCst));
            let has_jobs = self.may_start() && self.with(|batch, tracker, now| batch.has_jobs(tracker, now));
            if has_jobs {
                (0..more.min(free)).for_each(|_| self.add_lane(&mut lanes));
            }
            if self.lanes.load(SeqCst) == 0 && !has_jobs || clock.now() >= self.times.lanes_gone {
                break;
            }
            let mut wait = clock.until(renew_at.map_or(self.times.lanes_gone, |at| at.min(self.times.lanes_gone)));
            if self.parts.lane_threads.is_some() && has_jobs && free > 0 {
                wait = wait.min(BLOCKING_AFTER);
            }
            let woken = timeout(wait, self.lane_event.notified()).await.is_ok();
            more = if !woken || self.wants_lane.swap(false, SeqCst) { self.lanes.load(SeqCst).max(1) } else { 0 };
            if self.lanes.load(SeqCst) == 0 {
                more = 1;
            }
        }
        drop(lanes);
        if !self.may_start() {
            let unjudged = self.with(|batch, _, now| batch.run_out_of_time(now));
            let limit = clock.now() + self.call_limit() / 2;
            for position in unjudged {
                self.judge(position, limit).await;
            }
        }
    }

    fn may_start(&self) -> bool {
        self.parts.clock.now() < self.times.cutoff && !self.parts.winding_down.load(SeqCst) && !self.halted.load(SeqCst)
    }

    async fn handler_is_ready(&self, has_jobs_in_hand: bool) -> bool {
        let Some(readiness) = self.handler.readiness() else { return true };
        if !has_jobs_in_hand && !self.with(|batch, tracker, now| batch.has_jobs(tracker, now)) {
            return false;
        }
        if timeout(self.parts.clock.until(self.times.cutoff), readiness).await != Ok(true) {
            self.halted.store(true, SeqCst);
        }
        self.may_start()
    }

    /// Keeps the messages hidden, however many rounds the batch takes. Returns when to do so next.
    async fn renew_if_due(&self) -> Option<Timestamp> {
        let (lease, now) = (self.times.lease?, self.parts.clock.now());
        if now >= *self.renewed_at.lock() + lease / 3 {
            *self.renewed_at.lock() = now;
            let receipts = self.batch.lock().receipts_in_hand();
            let hides: Vec<_> = receipts.into_iter().map(|receipt| Hide { receipt, duration: lease }).collect();
            let results = Bulk::new(&*self.parts.broker, &self.queue.id, lease / 3).hide(&hides).await;
            super::log::not_renewed(&self.queue.id, &results);
        }
        Some(*self.renewed_at.lock() + lease / 3)
    }

    fn add_lane(self: &Arc<Self>, lanes: &mut JoinSet<()>) {
        let first = self.lanes.fetch_add(1, SeqCst) == 0;
        let lane = Lane(self.clone());
        let work = async move { lane.0.run_lane().await }.in_current_span();
        match &self.parts.lane_threads {
            Some(threads) => threads.run(Box::pin(work), first),
            None => drop(lanes.spawn(work)),
        }
    }

    async fn run_lane(&self) {
        let mut jobs = Vec::new();
        let mut width = self.handler.width();
        while self.may_start() && self.handler_is_ready(!jobs.is_empty()).await {
            if jobs.is_empty() {
                jobs = self.with(|batch, tracker, now| batch.next_jobs(width, tracker, now));
            }
            if jobs.is_empty() {
                return;
            }
            let Some(endings) = self.asking_for_lanes(self.attempt(&jobs)).await else { return };
            let mut failed = Vec::new();
            self.with(|batch, tracker, now| {
                for (job, ending) in jobs.drain(..).zip(endings) {
                    let position = job.position;
                    match ending {
                        Ending::Failed(_) => failed.push(job),
                        Ending::Inconclusive => width = 1,
                        _ => {}
                    }
                    batch.end(position, ending, tracker, now);
                }
            });
            let mut pause = Duration::ZERO;
            for job in failed {
                if let Some(wanted) = Box::pin(self.judge(job.position, self.times.cutoff)).await {
                    pause = pause.max(wanted);
                    jobs.push(job);
                }
            }
            if !jobs.is_empty() {
                self.asking_for_lanes(sleep(pause.min(self.parts.clock.until(self.times.cutoff)))).await;
            }
        }
    }

    /// Awaits `work`, and asks for more lanes if it has to wait.
    async fn asking_for_lanes<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut asked = false;
        poll_fn(|context| {
            let poll = work.as_mut().poll(context);
            if poll.is_pending() && !std::mem::replace(&mut asked, true) && self.lanes.load(SeqCst) < self.most_lanes {
                self.wants_lane.store(true, SeqCst);
                self.lane_event.notify_one();
            }
            poll
        })
        .await
    }

    /// One ending for each job, or None if the batch's time ran out first.
    async fn attempt(&self, jobs: &[Job]) -> Option<Vec<Ending>> {
        match &self.parts.settings.idempotency {
            Some(key) => Box::pin(self.call_once_only(jobs, key)).await,
            None => self.call(jobs).await,
        }
    }

    pub(super) async fn call(&self, jobs: &[Job]) -> Option<Vec<Ending>> {
        let now = self.parts.clock.now();
        let own_limit = self.parts.settings.handler_timeout.filter(|limit| now + *limit < self.times.cutoff);
        let deadline = own_limit.map_or(self.times.cutoff, |limit| now + limit);
        let work = AssertUnwindSafe(self.handler.handle(jobs, deadline)).catch_unwind();
        let (results, otherwise) = match timeout(deadline.since(now), work).await {
            Ok(Ok(results)) => (results, None),
            Ok(Err(panic)) => (Vec::new(), Some(panic_failure(&*panic))),
            Err(_) => (Vec::new(), Some(Failure::timed_out(own_limit?))),
        };
        let missing =
            || otherwise.clone().unwrap_or_else(|| Failure::new("NoResult", "the handler gave no result for it"));
        let mut results = results.into_iter();
        let ending = |_| match results.next() {
            Some(Ok(())) => Ending::Succeeded,
            Some(Err(failure)) => Ending::Failed(Box::new(failure)),
            None if jobs.len() > 1 => Ending::Inconclusive,
            None => Ending::Failed(Box::new(missing())),
        };
        Some(jobs.iter().map(ending).collect())
    }

    /// Gets a verdict on a failure by `limit`. Returns the pause before a quick retry.
    async fn judge(&self, position: usize, limit: Timestamp) -> Option<Duration> {
        let clock = &self.parts.clock;
        let description = self.queue.describe(&self.parts, self.call_limit().min(clock.until(limit) / 2)).await;
        let case =
            self.with(|batch, tracker, now| batch.case(position, description.source.as_ref().ok(), tracker, now))?;
        let ask = async || self.classifier.lock().await.classify(&case).await;
        let answer = if clock.now() < limit { timeout(clock.until(limit), ask()).await.ok() } else { None };
        let ruling = match answer {
            Some(ruling) => ruling,
            // It is asked again once the lanes have stopped.
            None if limit == self.times.cutoff => return None,
            None => Ruling { policy: "none".into(), verdict: Err("no time was left to ask the policy".into()) },
        };
        self.with(|batch, tracker, now| batch.rule(position, case, ruling, tracker, now))
    }
}

/// Counts a lane out however it ends.
struct Lane(Arc<Run>);

impl Drop for Lane {
    fn drop(&mut self) {
        if self.0.lanes.fetch_sub(1, SeqCst) == 1 {
            self.0.lane_event.notify_one();
        }
    }
}

/// The failure that a caught panic stands for.
pub fn panic_failure(payload: &(dyn Any + Send)) -> Failure {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    Failure::new("Panic", text.unwrap_or("the handler panicked")).at(Stage::Crash)
}
