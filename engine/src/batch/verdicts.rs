//! The question for the policy, and what its verdict leads to.

use std::time::Duration;

use super::Batch;
use super::slot::{Intent, Slot, Step};
use crate::{
    Action, Case, Class, History, JudgedFailure, PolicyAnswer, QueueInfo, Reason, Settings, Timestamp, Tracker, wait,
};

const FIRST_QUICK_PAUSE: Duration = Duration::from_millis(25);

impl Batch {
    /// The question for the policy, if this message has failed and has no verdict yet.
    pub fn case(&self, position: usize, tracker: &Tracker, now: Timestamp) -> Option<Case> {
        let slot = self.slots.get(position)?;
        let Step::Failed(failure) = &slot.step else { return None };
        let millis_since = |then| u32::try_from(now.since(then).as_millis()).unwrap_or(u32::MAX);
        let max_receives = tracker.queue().and_then(|queue| queue.max_receives);
        let history = History {
            attempts: slot.earlier_attempts().saturating_add(1),
            quick_retries: slot.quick_retries,
            can_retry_now: slot.quick_retries < self.settings.quick_retries
                && !self.closed
                && self.can_finish(false, tracker, now)
                && !slot.is_held(tracker),
            age_ms: millis_since(slot.born_at()),
            failing_for_ms: millis_since(slot.first_received_at()),
            receives_left: max_receives.map(|most| most.saturating_sub(slot.message.delivery.receive_count)),
            redrives: slot.redrives(),
        };
        Some(Case { failure: failure.clone(), message: slot.message.clone(), history })
    }

    /// Applies the policy's answer. Returns a pause if the job is to be [run again](Self::retry_now) after it.
    pub fn apply_verdict(
        &mut self,
        position: usize,
        case: Case,
        answer: PolicyAnswer,
        tracker: &mut Tracker,
        now: Timestamp,
    ) -> Option<Duration> {
        let slot = self.slots.get_mut(position).filter(|slot| matches!(slot.step, Step::Failed(_)))?;
        let Case { failure, history, .. } = case;
        let (verdict, fault) = match answer.verdict {
            Ok(verdict) => (verdict, None),
            Err(fault) => (wait::fallback_verdict(history.attempts), Some(fault)),
        };
        let judgement = JudgedFailure { failure, history, policy: answer.policy, verdict, fault };

        if judgement.verdict.action == Action::RetryNow && history.can_retry_now && !self.closed {
            slot.judgement = Some(Box::new(judgement));
            slot.quick_retries += 1;
            slot.step = Step::Pausing;
            return Some(wait::backoff(FIRST_QUICK_PAUSE, slot.quick_retries).mul_f64(0.5 + self.jitter.f64()));
        }
        let intent = intent_of(&judgement, slot, &self.settings, tracker.queue().map(|queue| &**queue));
        slot.judgement = Some(Box::new(judgement));
        self.count_failure(position, tracker, now);
        self.intend(position, intent);
        None
    }
}

fn intent_of(judgement: &JudgedFailure, slot: &Slot, settings: &Settings, queue: Option<&QueueInfo>) -> Intent {
    let JudgedFailure { verdict, history, .. } = judgement;
    let failing_for = Duration::from_millis(history.failing_for_ms.into());
    let retry = match verdict.action {
        // A park would bring the rest of an ordered group back sooner than the queue's own move does.
        _ if judgement.knows_nothing() && history.receives_left == Some(0) && !slot.ordered => {
            return Intent::Park(Reason::Exhausted);
        }
        _ if judgement.knows_nothing() => Intent::Leave,
        Action::RetryNow | Action::RetryAfter(_) => Intent::Retry(verdict.action.wait(history.attempts)),
        Action::Park if verdict.class == Class::Permanent => return Intent::Park(Reason::Permanent),
        Action::Park => match queue.filter(|queue| verdict.is_stock() && is_owed_more(judgement, slot, queue)) {
            Some(queue) => Intent::Retry(
                queue.visibility.max(Duration::from_millis(judgement.failure.retry_after_ms.unwrap_or(0).into())),
            ),
            None => return Intent::Park(Reason::Exhausted),
        },
        Action::Discard if settings.allow_discard => return Intent::Discard,
        Action::Discard => return Intent::Park(Reason::DiscardRefused),
    };
    let over_ceiling = history.attempts >= settings.attempt_ceiling(queue.and_then(|queue| queue.max_receives))
        || settings.max_age.is_some_and(|most| failing_for >= most);
    if over_ceiling { Intent::Park(Reason::Ceiling) } else { retry }
}

/// Whether the queue alone would have given a failure more attempts or more time, or most of its
/// receives may never have reached the handler.
fn is_owed_more(judgement: &JudgedFailure, slot: &Slot, queue: &QueueInfo) -> bool {
    let JudgedFailure { verdict, history, .. } = judgement;
    let Some(max_receives) = queue.max_receives else { return false };
    let can_wait = !queue.fifo || history.receives_left != Some(0);
    let known_attempts = match slot.carried() {
        Some(copy) => copy.attempts.saturating_add(slot.message.delivery.receive_count),
        None => slot.seen.failed_calls,
    };
    let barely_tried =
        verdict.class == Class::Unknown && verdict.attempt_limit.is_some_and(|most| known_attempts < most);
    let owed_attempts = history.attempts < max_receives || barely_tried;
    can_wait && (owed_attempts || Duration::from_millis(history.failing_for_ms.into()) < queue.patience())
}

impl JudgedFailure {
    /// Whether the handler gave no error, and no rule of the user's had anything to say.
    pub(super) fn knows_nothing(&self) -> bool {
        let no_opinion = self.fault.is_some() || self.verdict.is_stock() && self.verdict.class == Class::Unknown;
        no_opinion && self.failure.is_unexplained()
    }
}
