//! Turns what each message wants into queue calls, and takes in the queue's answers.

use std::time::Duration;

use super::Batch;
use super::choose::{Choice, Waiter, choose};
use super::slot::{Intent, Step};
use crate::{Content, Context, HoldCause, Limits, Order, Outcome, Outgoing, Reason, State, Timestamp, Tracker, Wait};

const LONG_OUTAGE: Duration = Duration::from_hours(1);
const NO_DEAD_LETTER_QUEUE: &str = "the queue has no dead-letter queue; give it a redrive policy";

/// Where a message is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The queue it came from.
    Source,
    /// That queue's dead-letter queue.
    DeadLetters,
}

/// A send whose result goes to [`Batch::sent`].
#[derive(Clone, Debug)]
pub struct Planned {
    /// The message's place in the batch.
    pub position: usize,
    /// Where it goes.
    pub to: Destination,
    /// What is sent.
    pub outgoing: Outgoing,
}

/// Queue calls that may all be made at once.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// At most one for each FIFO group.
    pub sends: Vec<Planned>,
    /// A position, its receipt, and how long to hide it. The results go to [`Batch::hidden`].
    pub hides: Vec<(usize, String, Duration)>,
}

/// What one round of planning works with.
struct Round<'a> {
    dead_letter_limits: Limits,
    tracker: &'a mut Tracker,
    now: Timestamp,
    plan: Plan,
}

impl Round<'_> {
    fn can_park(&self) -> bool {
        self.tracker.queue().is_some_and(|queue| queue.dead_letters.is_some())
    }
}

impl Batch {
    /// Whether any message is waiting for a [`plan`](Self::plan).
    pub fn needs_plan(&self) -> bool {
        !(self.intending.is_empty() && self.heads.is_empty() && self.ready.is_empty() && self.cannot_wait.is_empty())
    }

    /// Whether a [`plan`](Self::plan) has a retry, a hold or a park to carry out.
    pub fn has_intents(&self) -> bool {
        !self.intending.is_empty()
    }

    /// Decides on every message that is neither running nor able to run.
    pub fn plan(&mut self, dead_letter_limits: Limits, tracker: &mut Tracker, now: Timestamp) -> Plan {
        self.begin(tracker, now);
        let mut round = Round { dead_letter_limits, tracker, now, plan: Plan::default() };
        loop {
            self.hold_what_cannot_run(round.tracker);
            if self.intending.is_empty() {
                return round.plan;
            }
            for position in std::mem::take(&mut self.intending) {
                if let Step::Intends(intent) = self.slots[position].step {
                    self.grant(position, intent, &mut round);
                }
            }
        }
    }

    /// Records the queue's answer to a send. Only a confirmed send releases the original.
    pub fn sent(&mut self, position: usize, result: Result<(), String>, now: Timestamp) {
        let slot = &mut self.slots[position];
        let Step::Sending { intent, outcome } = &slot.step else { return };
        let (intent, outcome) = (*intent, outcome.clone());
        let Err(problem) = result else { return self.release(position, outcome, now) };
        slot.problem = Some(problem);
        match outcome {
            // It comes back after the queue's own visibility timeout, with the rest of its group.
            Outcome::Parked { reason, .. } => {
                self.put_back(position, Outcome::Stuck { reason }, None, &mut Plan::default())
            }
            _ => {
                slot.copy_failure = Some(Reason::CopyRefused);
                self.intend(position, intent);
            }
        }
    }

    /// Records the queue's answers to a plan's hides.
    ///
    /// A message that was not hidden comes back all the same. But a hold that did not take would
    /// spend a receive for nothing, so that message runs after all.
    pub fn hidden(&mut self, results: Vec<(usize, Result<(), String>)>, tracker: &mut Tracker) {
        if !results.is_empty() {
            tracker.hides_refused = results.iter().all(|(_, result)| result.is_err());
        }
        for (position, result) in results {
            let Err(problem) = result else { continue };
            let slot = &mut self.slots[position];
            slot.problem = Some(problem);
            if let Step::Settled(Outcome::Waiting { hold, .. }) = slot.step
                && tracker.hides_refused
                && self.can_run_instead(position, hold)
            {
                self.take_back(position);
            }
        }
    }

    fn hold_what_cannot_run(&mut self, tracker: &Tracker) {
        for position in self.set_held_aside(tracker) {
            self.intend(position, Intent::Hold(HoldCause::Breaker));
        }
        if self.closed {
            let unreached: Vec<_> = self.ready.drain(..).chain(self.cannot_wait.drain(..)).collect();
            for position in unreached {
                let cause = if self.slots[position].was_doubted { HoldCause::Doubt } else { HoldCause::Deadline };
                self.intend(position, Intent::Hold(cause));
            }
        }
    }

    fn grant(&mut self, position: usize, intent: Intent, round: &mut Round<'_>) {
        match intent {
            Intent::Leave | Intent::Retry(_) => self.make_wait(position, intent, None, round),
            Intent::Hold(cause) | Intent::HoldUntil(cause, _) => self.make_wait(position, intent, Some(cause), round),
            Intent::Park(_) if !round.can_park() => {
                let problem = round.tracker.why_undescribed().unwrap_or(NO_DEAD_LETTER_QUEUE);
                self.slots[position].problem = Some(problem.to_owned());
                self.make_wait(position, intent, None, round);
            }
            Intent::Park(reason) => match self.objection_to_park(position, reason, round.tracker, round.now) {
                None => self.park(position, reason, round),
                hold => self.make_wait(position, intent, hold, round),
            },
            Intent::Discard => match self.objection_of_budget(position, round.tracker, round.now) {
                None => self.release(position, Outcome::Discarded, round.now),
                hold => self.make_wait(position, intent, hold, round),
            },
        }
    }

    fn objection_to_park(
        &mut self,
        position: usize,
        reason: Reason,
        tracker: &mut Tracker,
        now: Timestamp,
    ) -> Option<HoldCause> {
        let stalls = self.slots[position].ordered && self.settings.order == Order::Stall;
        if stalls || self.key_of(position).is_some_and(|key| key.is_full()) {
            return Some(HoldCause::Stalled);
        }
        self.objection_of_evidence(position, reason, tracker, now)
            .or_else(|| self.objection_of_budget(position, tracker, now))
    }

    fn can_run_instead(&self, position: usize, hold: Option<HoldCause>) -> bool {
        let only_put_off = matches!(hold, Some(HoldCause::Breaker | HoldCause::Early));
        only_put_off && self.slots[position].judgement.is_none() && !self.closed
    }

    fn make_wait(&mut self, position: usize, intent: Intent, hold: Option<HoldCause>, round: &mut Round<'_>) {
        let delay = self.delay(position, intent, round.tracker, round.now);
        let (slot, queue) = (&self.slots[position], round.tracker.queue().map(|queue| &**queue));
        let in_long_outage =
            round.tracker.outage().is_some() && round.now.since(slot.first_received_at()) > LONG_OUTAGE;
        let waiter = Waiter {
            delay,
            sent_at: slot.message.delivery.sent_at,
            received_at: self.timetable.start,
            receive_count: slot.message.delivery.receive_count,
            no_copy: queue.and_then(|queue| slot.why_no_copy(queue)),
            untried: slot.judgement.is_none(),
            is_retry: matches!(hold, None | Some(HoldCause::Early | HoldCause::ParkBudget | HoldCause::Incident))
                && !slot.is_in_outage(&round.tracker.guard),
            is_unexplained: matches!(intent, Intent::Leave),
            can_run: self.can_run_instead(position, hold),
            has_news: in_long_outage
                && !round.tracker.guard.is_shared()
                && !slot.carried().is_some_and(|copy| copy.outage),
        };
        let delay = match choose(&waiter, queue, round.now) {
            Choice::Leave => None,
            Choice::Hide(delay) => Some(delay),
            Choice::Copy(delay) => return self.copy(position, intent, hold, delay, round),
            Choice::Park(why) => return self.park(position, intent.reason_to_park().unwrap_or(why), round),
            Choice::RunNow => {
                self.slots[position].step = Step::Untried;
                return self.cannot_wait.push_back(position);
            }
        };
        let outcome = match intent {
            Intent::Park(reason) if !round.can_park() => Outcome::Stuck { reason },
            _ => Outcome::Waiting { hold, delay, copied: false },
        };
        self.put_back(position, outcome, delay, &mut round.plan);
    }

    /// Leaves a message on its queue, and the rest of its group behind it.
    fn put_back(&mut self, position: usize, outcome: Outcome, delay: Option<Duration>, plan: &mut Plan) {
        let behind = Outcome::Waiting { hold: Some(HoldCause::Behind), delay, copied: false };
        let followers = self.followers(position).filter(|follower| !self.slots[*follower].is_settled());
        let followers: Vec<_> = followers.map(|follower| (follower, behind.clone())).collect();
        for (position, outcome) in std::iter::once((position, outcome)).chain(followers) {
            self.settle(position, outcome);
            // Visibility is each message's own, even within a group.
            let receipt = &self.slots[position].message.delivery.receipt;
            plan.hides.extend(delay.map(|delay| (position, receipt.clone(), delay)));
        }
    }

    /// Undoes [`put_back`](Self::put_back), so that the message runs whatever the breaker says.
    fn take_back(&mut self, position: usize) {
        let group: Vec<_> = std::iter::once(position).chain(self.followers(position)).collect();
        for member in group {
            if !self.slots[member].is_released() {
                self.slots[member].step = Step::Untried;
                self.unsettled += 1;
            }
        }
        self.cannot_wait.push_back(position);
    }

    fn copy(
        &mut self,
        position: usize,
        intent: Intent,
        hold: Option<HoldCause>,
        delay: Duration,
        round: &mut Round<'_>,
    ) {
        let slot = &mut self.slots[position];
        let limits = round.tracker.queue().map_or(round.dead_letter_limits, |queue| queue.limits);
        let mut context = slot.context(State::Copy, &self.settings, round.now);
        context.hops += 1;
        context.outage = slot.is_in_outage(&round.tracker.guard);
        context.not_before = Some(round.now + delay);
        context.error.iter_mut().for_each(|error| error.stack.clear());
        let Some(content) = context.attach_to(slot.message.content(), &limits) else {
            slot.copy_failure = Some(Reason::NoRoom);
            return self.make_wait(position, intent, hold, round);
        };
        let outgoing = Outgoing { content, deduplication_id: None, delay: delay.min(limits.delay) };
        slot.step = Step::Sending { intent, outcome: Outcome::Waiting { hold, delay: Some(delay), copied: true } };
        round.plan.sends.push(Planned { position, to: Destination::Source, outgoing });
    }

    fn park(&mut self, position: usize, reason: Reason, round: &mut Round<'_>) {
        let slot = &self.slots[position];
        let follows = self.key_of(position).and_then(|key| key.blocker_of(&slot.message)).map(Into::into);
        let context = Context { reason: Some(reason), follows, ..slot.context(State::Dead, &self.settings, round.now) };
        let (content, unsent_context) = match context.attach_to(slot.message.content(), &round.dead_letter_limits) {
            Some(content) => (content, None),
            None => (Content::clone(slot.message.content()), Some(Box::new(context))),
        };
        // New for each trip, or SQS would drop it; the same if this trip is repeated, so that it does.
        let deduplicates = round.tracker.queue().is_some_and(|queue| queue.fifo && queue.wait == Wait::Hide);
        let deduplication_id = deduplicates.then(|| format!("dead-{}", slot.message.delivery.id));
        let outgoing = Outgoing { content, deduplication_id, delay: Duration::ZERO };
        self.slots[position].step =
            Step::Sending { intent: Intent::Park(reason), outcome: Outcome::Parked { reason, unsent_context } };
        self.park_in_key(position);
        round.tracker.guard.parked();
        round.plan.sends.push(Planned { position, to: Destination::DeadLetters, outgoing });
    }
}
