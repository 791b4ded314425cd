//! How long each message of a batch is to wait.

use std::time::Duration;

use super::Batch;
use super::slot::{Slot, Want};
use crate::guard::Guard;
use crate::{HoldCause, QueueInfo, Timestamp, wait};

impl Batch {
    /// None leaves the wait to the queue's visibility timeout.
    pub(super) fn delay(
        &mut self,
        position: usize,
        want: Want,
        info: Option<&QueueInfo>,
        guard: &Guard,
        now: Timestamp,
    ) -> Option<Duration> {
        let (slot, settings) = (&self.slots[position], &*self.settings);
        let receives = slot.message.delivery.receive_count;
        let waits_left = info.and_then(|info| wait::waits_left(info, receives, slot.hops()));
        let age = now.since(slot.first_received_at());
        let hold = || wait::hold(age, waits_left, self.fifo, settings, self.hold_draw);
        let delay = match want {
            Want::Hold(HoldCause::Deadline) => return None,
            Want::HoldUntil(_, due) => due.since(now).max(Duration::from_secs(1)),
            Want::Hold(_) | Want::Park(_) | Want::Discard => hold(),
            Want::Retry(asked) => {
                // A FIFO message gets no copies, so a quick back-off would use up its receives in seconds.
                let short = waits_left.filter(|waits| self.fifo && wants_more_waits(slot, *waits));
                let floor = match (short, info) {
                    _ if slot.is_in_outage(guard) => hold(),
                    (Some(_), _) if hints_at_outage(slot, guard) => hold(),
                    // It lasts at least as long as it would under the queue's own visibility timeout.
                    (Some(1), Some(info)) => info.visibility.saturating_mul(receives).saturating_sub(age),
                    _ => Duration::ZERO,
                };
                wait::jittered(asked, settings, self.jitter.f64()).max(floor)
            }
        };
        Some(wait::whole_seconds(delay.min(settings.max_delay)))
    }
}

fn wants_more_waits(slot: &Slot, waits_left: u32) -> bool {
    slot.judgement.as_ref().is_some_and(|judgement| {
        judgement
            .verdict
            .attempt_limit
            .is_some_and(|limit| limit.saturating_sub(judgement.history.attempts) > waits_left)
    })
}

/// It has failed again, and nothing has succeeded since it was first received.
fn hints_at_outage(slot: &Slot, guard: &Guard) -> bool {
    let failed_again = slot.judgement.as_ref().is_some_and(|j| j.verdict.sign_of_outage && j.history.attempts > 1);
    failed_again && guard.saw_no_success_since(slot.first_received_at())
}
