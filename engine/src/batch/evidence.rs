//! What a batch tells the guard, and what the guard says to its parks.

use std::time::Duration;

use super::Batch;
use super::slot::{Intent, Slot, Step};
use crate::guard::LONGEST_INCIDENT;
use crate::{Cause, Claim, Class, HoldCause, Reason, Timestamp, Tracker};

/// A success this close to a message's first receive may have come before it.
const ABOUT_THEN: Duration = Duration::from_mins(1);

impl Batch {
    /// What to ask of the fleet's guard before anything runs. None on healthy traffic, which never reads it.
    pub fn claim_before_running(&self, tracker: &Tracker) -> Option<Claim> {
        let has_come_back = |slot: &Slot| slot.receives() > 1;
        if tracker.guard.outage().is_none() && !self.slots.iter().any(has_come_back) {
            return None;
        }
        let mut could_be_held =
            self.slots.iter().filter(|slot| tracker.outage().is_none() || slot.is_held(tracker)).peekable();
        let probe = could_be_held.peek().is_some().then(|| could_be_held.any(|slot| slot.known_failures() == 0));
        Some(Claim { began: self.timetable.start, probe, parks: 0 })
    }

    /// What to ask of it before a plan.
    pub fn claim_before_plan(&self, tracker: &Tracker, now: Timestamp) -> Claim {
        let costs = |position: &&usize| match self.slots[**position].step {
            Step::Intends(Intent::Park(reason))
                if self.objection_of_evidence(**position, reason, tracker, now).is_some() =>
            {
                false
            }
            Step::Intends(Intent::Park(_) | Intent::Discard) => self.slots[**position].costs_a_park(),
            _ => false,
        };
        let wanted = (self.intending.iter().filter(costs).count() as u32).saturating_sub(self.earned as u32);
        Claim { began: self.timetable.start, probe: None, parks: tracker.guard.parks_lacking(wanted) }
    }

    pub(super) fn count_success(&mut self, position: usize, tracker: &mut Tracker, now: Timestamp) {
        tracker.guard.succeeded(!self.slots[position].may_have_failed, now);
        self.earned += self.settings.guard.parks_per_success;
        self.last_success = now;
    }

    /// Tells the guard of a failure that has its verdict. Each message counts once.
    pub(super) fn count_failure(&self, position: usize, tracker: &mut Tracker, now: Timestamp) {
        let slot = &self.slots[position];
        // A permanent failure hurts no dependency. The park budget answers for those.
        let Some(judged) = slot.judgement.as_ref().filter(|judged| judged.verdict.sign_of_outage) else { return };
        if judged.verdict.class == Class::Permanent || slot.seen.failed_receives > 0 {
            return;
        }
        let fresh = !slot.may_have_failed;
        // A fleet has counted a retry already. A lone instance counts one only if it knows no better.
        let knows_no_better =
            !tracker.guard.is_shared() && tracker.guard.saw_no_success_since(slot.first_received_at() - ABOUT_THEN);
        if fresh || knows_no_better {
            let cause = Cause::of(&judged.failure, slot.message.content());
            tracker.guard.saw_cause(cause, judged.verdict.class != Class::Unknown, now);
            // A handler may list a message only to put it off, which is no reason to hold others.
            if !judged.knows_nothing() {
                tracker.guard.failed(fresh, now);
            }
        }
    }

    /// Why a message that has run out of attempts may not be to blame for that.
    pub(super) fn objection_of_evidence(
        &self,
        position: usize,
        reason: Reason,
        tracker: &Tracker,
        now: Timestamp,
    ) -> Option<HoldCause> {
        let slot = &self.slots[position];
        if !matches!(reason, Reason::Exhausted | Reason::Ceiling) {
            return None;
        }
        if slot.is_in_outage(&tracker.guard) {
            return Some(HoldCause::Breaker);
        }
        let (judged, incidents) = (slot.judgement.as_ref()?, tracker.guard.incidents());
        if reason == Reason::Ceiling || incidents.is_empty() || now.since(slot.first_received_at()) >= LONGEST_INCIDENT
        {
            return None;
        }
        let cause = Cause::of(&judged.failure, slot.message.content());
        incidents.iter().any(|incident| incident.cause == cause).then_some(HoldCause::Incident)
    }

    /// Spends a park, if this message costs one and the batch's successes or the budget have one.
    pub(super) fn objection_of_budget(
        &mut self,
        position: usize,
        tracker: &mut Tracker,
        now: Timestamp,
    ) -> Option<HoldCause> {
        let slot = &self.slots[position];
        if !slot.costs_a_park() {
            return None;
        }
        if self.earned >= 1.0 {
            self.earned -= 1.0;
        } else if !tracker.guard.take_park(self.timetable.start) {
            let longest_hold = now.since(slot.first_received_at()).max(self.settings.guard.min_hold * 5);
            tracker.guard.refused_park(longest_hold, now);
            return Some(HoldCause::ParkBudget);
        }
        None
    }
}

impl Slot {
    /// Whether the breaker keeps it from running, but as a probe.
    pub(super) fn is_held(&self, tracker: &Tracker) -> bool {
        tracker.outage().is_some_and(|outage| outage.holds_fresh || self.may_have_failed)
    }

    fn costs_a_park(&self) -> bool {
        self.judgement.as_ref().is_some_and(|judged| judged.verdict.sign_of_outage)
    }
}
