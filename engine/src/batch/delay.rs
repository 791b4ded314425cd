//! How long each message of a batch is to wait.

use std::time::Duration;

use super::Batch;
use super::slot::{Intent, Slot};
use crate::guard::Guard;
use crate::{Class, HoldCause, JudgedFailure, Timestamp, Tracker, wait};

impl Batch {
    /// None leaves the wait to the queue's visibility timeout.
    pub(super) fn delay(
        &mut self,
        position: usize,
        intent: Intent,
        tracker: &Tracker,
        now: Timestamp,
    ) -> Option<Duration> {
        let (slot, settings, queue) = (&self.slots[position], &*self.settings, tracker.queue()?);
        let waits_left = queue.waits_left(slot.message.delivery.receive_count, slot.hops());
        let age = now.since(slot.first_received_at());
        let hold = || wait::hold(age, waits_left, queue, settings, self.hold_draw);
        // While calls hang, an ordered message that was never reached must not spend its last receive in vain.
        let is_stranded = self.has_hung
            && slot.ordered
            && waits_left == Some(1)
            && tracker.guard.saw_no_success_since(slot.first_received_at());
        let delay = match intent {
            Intent::Hold(HoldCause::Deadline | HoldCause::Doubt) if is_stranded => hold(),
            Intent::Leave | Intent::Hold(HoldCause::Deadline | HoldCause::Doubt) => return None,
            Intent::HoldUntil(_, due) => due.since(now).max(Duration::from_secs(1)),
            Intent::Hold(_) | Intent::Park(_) | Intent::Discard => hold(),
            Intent::Retry(asked) => {
                // A FIFO message gets no copies, so a quick back-off would use up its receives in seconds.
                let scarce_waits = waits_left.filter(|waits| slot.ordered && wants_more_waits(slot, *waits));
                let floor = match scarce_waits {
                    _ if slot.is_in_outage(&tracker.guard) => hold(),
                    Some(_) if hints_at_outage(slot, &tracker.guard) => hold(),
                    // Its last receive comes no sooner than under the queue's own visibility timeout.
                    Some(1) => queue.patience().saturating_sub(age),
                    _ => Duration::ZERO,
                };
                wait::jittered(asked, settings, self.jitter.f64()).max(floor)
            }
        };
        Some(wait::rounded_up(delay.min(settings.max_delay)))
    }
}

fn wants_more_waits(slot: &Slot, waits_left: u32) -> bool {
    let Some(judgement) = &slot.judgement else { return false };
    let JudgedFailure { verdict, history, .. } = &**judgement;
    let uses_every_receive = verdict.is_stock() && verdict.class != Class::Permanent;
    uses_every_receive || verdict.attempt_limit.is_some_and(|limit| limit.saturating_sub(history.attempts) > waits_left)
}

/// It has failed again, and nothing has succeeded since it was first received.
fn hints_at_outage(slot: &Slot, guard: &Guard) -> bool {
    let failed_again = slot.judgement.as_ref().is_some_and(|j| j.verdict.sign_of_outage && j.history.attempts > 1);
    failed_again && guard.saw_no_success_since(slot.first_received_at())
}
