//! Which messages run, and what their failures and verdicts lead to.

use std::sync::Arc;
use std::time::Duration;

use super::Batch;
use super::slot::{Step, Want};
use crate::{
    Action, Case, Class, Failure, History, HoldCause, Judgement, Message, Outcome, QueueInfo, Reason, Ruling, Stage,
    Timestamp, Tracker, Verdict, format_duration, wait,
};

/// A handler that had this share of the batch's time, and did not end, is blamed for it.
const HUNG_SHARE: f64 = 0.6;
const FIRST_QUICK_PAUSE: Duration = Duration::from_millis(25);

/// A message for the handler.
#[derive(Clone, Debug)]
pub struct Job {
    /// Its place among the batch's deliveries.
    pub position: usize,
    /// The message.
    pub message: Arc<Message>,
    /// Which attempt this is, from 1.
    pub attempt: u32,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The handler succeeded.
    Succeeded,
    /// The handler, or something on the way to it, failed.
    Failed(Box<Failure>),
    /// It was not run, because its work has been done.
    Duplicate,
    /// It was not run, because its work is claimed until this time.
    InProgress(Timestamp),
    /// It shared a call that went wrong, perhaps through no fault of its own, and must run again.
    Inconclusive,
}

impl Batch {
    /// Whether [`next_jobs`](Self::next_jobs) would give any.
    pub fn has_jobs(&self, tracker: &Tracker, now: Timestamp) -> bool {
        let allowed = tracker.outage().is_none_or(|outage| outage.next_probe <= now);
        let waiting = !(self.heads.is_empty() && self.ready.is_empty());
        !self.out_of_time && (!self.last_chances.is_empty() || allowed && waiting)
    }

    /// Starts up to `most` messages. No two are of one FIFO group.
    pub fn next_jobs(&mut self, most: usize, tracker: &mut Tracker, now: Timestamp) -> Vec<Job> {
        self.admit_heads(now);
        if self.out_of_time {
            return Vec::new();
        }
        if let Some(position) = self.last_chances.pop() {
            return vec![self.start(position, now)];
        }
        if tracker.outage().is_none() {
            let mut jobs = Vec::with_capacity(most.min(self.ready.len()));
            while jobs.len() < most
                && let Some(position) = self.ready.pop_front()
            {
                jobs.push(self.start(position, now));
            }
            return jobs;
        }
        if self.ready.is_empty() || !tracker.guard.take_probe(now) {
            return Vec::new();
        }
        // The best probe has not failed before and is far from the ones that just did.
        let failures = |position: usize| {
            let slot = &self.slots[position];
            slot.seen.failed_calls.saturating_add(slot.carried().map_or(0, |carried| carried.attempts))
        };
        let best = (0..self.ready.len()).rev().min_by_key(|place| failures(self.ready[*place]));
        best.and_then(|place| self.ready.remove(place)).map(|position| self.start(position, now)).into_iter().collect()
    }

    fn start(&mut self, position: usize, now: Timestamp) -> Job {
        let slot = &mut self.slots[position];
        slot.step = Step::Running { since: now };
        Job { position, message: slot.message.clone(), attempt: slot.earlier_attempts().saturating_add(1) }
    }

    /// Records how a job ended, unless it has already been given up on.
    pub fn end(&mut self, position: usize, ending: Ending, tracker: &mut Tracker, now: Timestamp) {
        if !self.slots.get(position).is_some_and(|slot| matches!(slot.step, Step::Running { .. })) {
            return;
        }
        match ending {
            Ending::Succeeded => {
                tracker.guard.succeeded(now);
                self.release(position, Outcome::Handled, now);
            }
            Ending::Duplicate => self.release(position, Outcome::Duplicate, now),
            Ending::InProgress(until) => self.want(position, Want::HoldUntil(HoldCause::InProgress, until)),
            Ending::Failed(failure) => self.fail(position, *failure, now),
            Ending::Inconclusive => {
                self.slots[position].step = Step::Untried;
                self.ready.push_back(position);
            }
        }
    }

    fn fail(&mut self, position: usize, failure: Failure, now: Timestamp) {
        let slot = &mut self.slots[position];
        slot.seen.failed_calls += u32::from(failure.stage != Stage::Store);
        slot.seen.first_failure_at.get_or_insert(now);
        slot.seen.last_failure_at = Some(now);
        slot.step = Step::Failed(Arc::new(failure.tidied()));
    }

    /// Gives up on whatever is running and starts nothing more.
    ///
    /// Returns the positions of the failures that still need a verdict.
    pub fn run_out_of_time(&mut self, now: Timestamp) -> Vec<usize> {
        self.out_of_time = true;
        let hung_after = now.since(self.arrived_at).mul_f64(HUNG_SHARE);
        for position in 0..self.slots.len() {
            let slot = &self.slots[position];
            let Step::Running { since } = slot.step else { continue };
            if now.since(since) > hung_after {
                self.fail(position, Failure::timed_out(now.since(since)), now);
            } else if let Some(judgement) = &slot.judgement {
                // Its quick retry was cut short, so the failure before it stands.
                self.slots[position].step = Step::Failed(judgement.failure.clone());
            } else {
                self.want(position, Want::Hold(HoldCause::Deadline));
            }
        }
        (0..self.slots.len()).filter(|position| matches!(self.slots[*position].step, Step::Failed(_))).collect()
    }

    /// The question for the policy, if this message has failed and has no verdict yet.
    pub fn case(&self, position: usize, info: Option<&QueueInfo>, tracker: &Tracker, now: Timestamp) -> Option<Case> {
        let slot = self.slots.get(position)?;
        let Step::Failed(failure) = &slot.step else { return None };
        let millis_since = |then| u32::try_from(now.since(then).as_millis()).unwrap_or(u32::MAX);
        let redrive = info.and_then(|info| info.redrive.as_ref());
        let history = History {
            attempts: slot.earlier_attempts().saturating_add(1),
            quick_retries: slot.quick_retries,
            can_retry_now: slot.quick_retries < self.settings.quick_retries
                && !self.out_of_time
                && tracker.outage().is_none(),
            age_ms: millis_since(slot.born_at()),
            failing_for_ms: millis_since(slot.first_received_at()),
            receives_left: redrive
                .map(|redrive| redrive.max_receives.saturating_sub(slot.message.delivery.receive_count)),
            redrives: slot.redrives(),
        };
        Some(Case { failure: failure.clone(), message: slot.message.clone(), history })
    }

    /// Applies the policy's answer. Returns a pause if the job is to be run again after it.
    pub fn rule(
        &mut self,
        position: usize,
        case: Case,
        ruling: Ruling,
        tracker: &mut Tracker,
        now: Timestamp,
    ) -> Option<Duration> {
        let slot = self.slots.get_mut(position).filter(|slot| matches!(slot.step, Step::Failed(_)))?;
        let Case { failure, history, .. } = case;
        let (verdict, fault) = match ruling.verdict {
            Ok(verdict) => (verdict, None),
            Err(fault) => (wait::fallback_verdict(history.attempts), Some(fault)),
        };
        let Verdict { class, action, sign_of_outage, .. } = verdict;
        slot.judgement = Some(Box::new(Judgement { failure, history, policy: ruling.policy, verdict, fault }));

        let over_ceiling = history.attempts >= self.settings.max_attempts
            || self.settings.max_age.is_some_and(|max| now.since(slot.first_received_at()) >= max);
        let want = match action {
            Action::RetryNow if history.can_retry_now && !self.out_of_time => {
                slot.quick_retries += 1;
                slot.step = Step::Running { since: now };
                return Some(wait::backoff(FIRST_QUICK_PAUSE, slot.quick_retries).mul_f64(0.5 + self.jitter.f64()));
            }
            Action::RetryNow | Action::RetryAfter(_) if over_ceiling => Want::Park(Reason::Ceiling),
            Action::RetryNow => Want::Retry(wait::backoff(Duration::from_secs(2), history.attempts)),
            Action::RetryAfter(delay) => Want::Retry(delay),
            Action::Park if class == Class::Permanent => Want::Park(Reason::Permanent),
            Action::Park => Want::Park(Reason::Exhausted),
            Action::Discard if self.settings.allow_discard => Want::Discard,
            Action::Discard => Want::Park(Reason::DiscardRefused),
        };
        if sign_of_outage {
            tracker.guard.failed(now);
        }
        self.want(position, want);
        None
    }
}

impl Failure {
    /// A handler that was still running after `elapsed`.
    pub fn timed_out(elapsed: Duration) -> Self {
        Self::new("HandlerTimeout", format!("the handler timed out after {}", format_duration(elapsed)))
            .at(Stage::Timeout)
    }
}
