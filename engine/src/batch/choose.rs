//! How a message is made to wait, and what becomes of one that cannot. It changes nothing itself.
//!
//! This is the one home of the rule that no wait lets a message run into its queue's retention.

use std::time::Duration;

use crate::{QueueInfo, Reason, Timestamp, Wait, wait};

/// The cap on hiding counts from the receive, and Lambda may sit on a batch before it invokes.
const HIDE_SLACK: Duration = Duration::from_mins(10);

/// A message that should be delivered again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Waiter {
    /// None leaves it to the queue's own visibility timeout.
    pub(super) delay: Option<Duration>,
    pub(super) sent_at: Timestamp,
    pub(super) received_at: Timestamp,
    pub(super) receive_count: u32,
    /// Why it cannot be replaced by a copy, if it cannot.
    pub(super) no_copy: Option<Reason>,
    /// Whether the handler has yet to fail on it in this batch.
    pub(super) untried: bool,
    /// Whether it waits for reasons of its own, and not for an outage or for time.
    pub(super) is_retry: bool,
    /// Whether Backstop knows nothing of its failure, and so leaves its last receive to the queue.
    pub(super) is_unexplained: bool,
    /// Whether the handler could have it now instead.
    pub(super) can_run: bool,
    /// Whether a copy would tell other instances of a long outage.
    pub(super) has_news: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    /// Leave it with the visibility that it has.
    Leave,
    Hide(Duration),
    /// Replace it with a copy, which has fresh receives and retention.
    Copy(Duration),
    RunNow,
    Park(Reason),
}

pub(super) fn choose(waiter: &Waiter, queue: Option<&QueueInfo>, now: Timestamp) -> Choice {
    // With no word of the retention, no wait is known to be safe.
    let Some(queue) = queue else { return if waiter.can_run { Choice::RunNow } else { Choice::Leave } };
    let safe_for = wait::rounded_down(wait::last_safe_moment(queue, waiter.sent_at).since(now));
    let can_park = queue.dead_letters.is_some();
    let cannot_wait = |why| match (waiter.can_run, can_park) {
        (true, _) => Choice::RunNow,
        (false, true) => Choice::Park(why),
        (false, false) => Choice::Leave,
    };
    let delay = waiter.delay.unwrap_or_default();

    if safe_for.is_zero() {
        let deserves_longer = !can_park || waiter.untried && !waiter.can_run;
        return match waiter.no_copy {
            None if deserves_longer => Choice::Copy(delay),
            _ => cannot_wait(Reason::Retention),
        };
    }
    if waiter.is_unexplained && queue.wait == Wait::Hide {
        return Choice::Leave;
    }
    if queue.max_receives.is_some_and(|most| waiter.receive_count >= most) {
        return waiter.no_copy.map_or(Choice::Copy(delay), cannot_wait);
    }
    let prefers_copy = match queue.wait {
        Wait::Hide => waiter.has_news,
        Wait::Requeue => waiter.is_retry,
        Wait::InPlace => false,
    };
    if prefers_copy && waiter.no_copy.is_none() {
        return Choice::Copy(delay.min(safe_for));
    }
    let longest = wait::rounded_down(
        queue.limits.hide.saturating_sub(HIDE_SLACK.min(queue.limits.hide / 10) + now.since(waiter.received_at)),
    );
    waiter.delay.map_or(Choice::Leave, |delay| Choice::Hide(delay.min(safe_for).min(longest)))
}
