//! One lane's work: call the handler, and put each failure to the policy.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use backstop_engine::{Ending, Failure, Job, PolicyAnswer, Stage, Timestamp};
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Run;
use crate::Handler;

/// With idempotency, the time that a success needs to reach the store.
pub(super) const RECORDING_TIME: Duration = Duration::from_millis(200);

impl Run {
    pub(super) async fn run_lane(&self) {
        let own_handler = self.handler.for_lane();
        let handler = &**own_handler.as_ref().unwrap_or(&self.handler);
        // Positions that the policy wants run again at once.
        let mut again = Vec::new();
        let mut next_pick = None;
        while self.handler_is_ready(handler, !again.is_empty()).await {
            if own_handler.is_some() && next_pick.is_none() {
                next_pick = Some(self.lanes.picking.lock().await);
            }
            let jobs = self.with(|batch, tracker, now| {
                if now >= self.timetable.cutoff || self.parts.winding_down.load(SeqCst) {
                    batch.close();
                }
                if again.is_empty() { batch.next_call(tracker, now) } else { batch.retry_now(&again, tracker, now) }
            });
            drop(next_pick.take());
            if jobs.is_empty() {
                return;
            }
            let endings = self.lanes.asking_for_more(self.attempt(handler, &jobs)).await;
            let endings = endings.unwrap_or_else(|| vec![Ending::Overran; jobs.len()]);
            // Only this lane's process is sure to be fresh, so the repeat of its call must go to no other.
            if own_handler.is_some() && endings.contains(&Ending::Inconclusive) {
                next_pick = Some(self.lanes.picking.lock().await);
            }
            let all_well = endings.iter().all(|ending| *ending == Ending::Succeeded);
            self.with(|batch, tracker, now| {
                jobs.iter().zip(endings).for_each(|(job, ending)| batch.end(job.position, ending, tracker, now));
            });
            again = if all_well { Vec::new() } else { Box::pin(self.after_failure(&jobs)).await };
        }
    }

    /// Returns the positions to run again, once their pause is over.
    async fn after_failure(&self, jobs: &[Job]) -> Vec<usize> {
        let clock = &self.parts.clock;
        self.queue.describe(&self.parts, self.call_limit().min(clock.until(self.timetable.cutoff) / 2)).await;
        let (mut again, mut pause) = (Vec::new(), Duration::ZERO);
        for job in jobs {
            // One that gets no verdict here is asked about again once the batch has closed.
            if let Ok(Some(wanted)) = self.judge(job.position, self.timetable.cutoff).await {
                pause = pause.max(wanted);
                again.push(job.position);
            }
        }
        if !again.is_empty() {
            self.lanes.asking_for_more(sleep(pause.min(clock.until(self.timetable.cutoff)))).await;
        }
        again
    }

    /// Closes the batch if the handler can take no more of it.
    async fn handler_is_ready(&self, handler: &dyn Handler, has_jobs_in_hand: bool) -> bool {
        let Some(readiness) = handler.readiness() else { return true };
        if !has_jobs_in_hand && !self.with(|batch, tracker, now| batch.has_jobs(tracker, now)) {
            return false;
        }
        let ready = timeout(self.parts.clock.until(self.timetable.cutoff), readiness).await == Ok(true);
        if !ready {
            self.batch.lock().close();
        }
        ready
    }

    /// One ending for each job, or None if the call's time ran out first.
    async fn attempt(&self, handler: &dyn Handler, jobs: &[Job]) -> Option<Vec<Ending>> {
        match &self.parts.settings.idempotency {
            Some(key) => Box::pin(self.call_once_only(handler, jobs, key)).await,
            None => self.call(handler, jobs, self.timetable.stop).await,
        }
    }

    /// The call ends at its own stop time, or at `latest` if that is sooner.
    pub(super) async fn call(&self, handler: &dyn Handler, jobs: &[Job], latest: Timestamp) -> Option<Vec<Ending>> {
        let stop_time = self.batch.lock().stop_time(jobs.first()?.position).min(latest);
        let work = AssertUnwindSafe(handler.handle(jobs, stop_time)).catch_unwind();
        let results = match timeout(self.parts.clock.until(stop_time), work).await {
            Ok(Ok(results)) => results,
            Ok(Err(panic)) if jobs.len() == 1 => vec![Err(panic_failure(&*panic))],
            Ok(Err(_)) => Vec::new(),
            // The operator's limit leaves time to give up the claims.
            Err(_) if stop_time < self.timetable.cutoff => return Some(vec![Ending::Overran; jobs.len()]),
            Err(_) => return None,
        };
        let mut results = results.into_iter();
        let ending = |_| match results.next() {
            Some(Ok(())) => Ending::Succeeded,
            Some(Err(failure)) => Ending::Failed(Box::new(failure)),
            None => Ending::Inconclusive,
        };
        Some(jobs.iter().map(ending).collect())
    }

    /// Gives a verdict, the engine's own if need be, to every failure that the lanes left without one.
    pub(super) async fn judge_the_rest(&self) {
        let unjudged = self.batch.lock().unjudged();
        if unjudged.is_empty() {
            return;
        }
        let clock = &self.parts.clock;
        self.queue.describe(&self.parts, self.call_limit().min(clock.until(self.timetable.last_round) / 2)).await;
        let limit = clock.now() + self.call_limit() / 2;
        for position in unjudged {
            if self.judge(position, limit).await.is_err() {
                let answer =
                    PolicyAnswer { policy: "none".into(), verdict: Err("no time was left to ask the policy".into()) };
                self.with(|batch, tracker, now| {
                    batch.apply_verdict(position, batch.case(position, tracker, now)?, answer, tracker, now)
                });
            }
        }
    }

    /// Gets a verdict on a failure by `limit`. Returns the pause before a quick retry.
    async fn judge(&self, position: usize, limit: Timestamp) -> Result<Option<Duration>, TooLate> {
        let Some(case) = self.with(|batch, tracker, now| batch.case(position, tracker, now)) else { return Ok(None) };
        let time_left = self.parts.clock.until(limit);
        if time_left.is_zero() {
            return Err(TooLate);
        }
        let asking = async { self.classifier.lock().await.classify(&case).await };
        let answer = timeout(time_left, asking).await.map_err(|_| TooLate)?;
        Ok(self.with(|batch, tracker, now| batch.apply_verdict(position, case, answer, tracker, now)))
    }
}

struct TooLate;

/// The failure that a caught panic stands for.
pub fn panic_failure(payload: &(dyn Any + Send)) -> Failure {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    Failure::new("Panic", text.unwrap_or("the handler panicked")).at(Stage::Crash)
}
