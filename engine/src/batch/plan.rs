//! Turns what each message wants into queue calls, within the guard and the queue's limits.

use std::time::Duration;

use super::Batch;
use super::slot::{Step, Want};
use crate::{
    Content, Context, HoldCause, Limits, Order, Outcome, Outgoing, QueueInfo, Reason, State, Timestamp, Tracker, wait,
};

/// The cap on hiding counts from the receive, and Lambda may sit on a batch before it invokes.
const HIDE_SLACK: Duration = Duration::from_mins(10);

const LONG_OUTAGE: Duration = Duration::from_hours(1);

/// What is known of a queue and its dead-letter queue.
#[derive(Clone, Copy, Debug)]
pub struct Queues<'a> {
    /// The queue, or why it could not be described.
    pub source: Result<&'a QueueInfo, &'a str>,
    /// What its dead-letter queue accepts.
    pub dead_letter_limits: Limits,
}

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
    /// A position, its receipt, and how long to hide it.
    pub hides: Vec<(usize, String, Duration)>,
}

/// What one round of planning works with.
struct Round<'a> {
    queues: Queues<'a>,
    tracker: &'a mut Tracker,
    now: Timestamp,
    plan: Plan,
}

impl Round<'_> {
    fn info(&self) -> Option<&QueueInfo> {
        self.queues.source.ok()
    }

    fn has_dead_letter_queue(&self) -> bool {
        self.info().is_some_and(|info| info.redrive.is_some())
    }
}

impl Batch {
    /// Decides on every message that is neither running nor able to run.
    pub fn plan(&mut self, queues: Queues<'_>, tracker: &mut Tracker, now: Timestamp) -> Plan {
        self.admit_heads(now);
        let mut round = Round { queues, tracker, now, plan: Plan::default() };
        loop {
            if self.out_of_time || round.tracker.outage().is_some() {
                let cause = if round.tracker.outage().is_some() { HoldCause::Breaker } else { HoldCause::Deadline };
                let mut kept_back: Vec<_> = self.ready.drain(..).collect();
                if self.out_of_time {
                    kept_back.append(&mut self.last_chances);
                }
                kept_back.into_iter().for_each(|position| self.want(position, Want::Hold(cause)));
            }
            if self.wanting.is_empty() {
                return round.plan;
            }
            for position in std::mem::take(&mut self.wanting) {
                if let Step::Wants(want) = self.slots[position].step {
                    self.decide(position, want, &mut round);
                }
            }
        }
    }

    /// Records the queue's answer to a send. Only a confirmed send releases the original.
    pub fn sent(&mut self, position: usize, result: Result<(), String>, now: Timestamp) {
        let slot = &mut self.slots[position];
        let Step::Sending { want, outcome } = &slot.step else { return };
        let (want, outcome) = (*want, outcome.clone());
        let Err(problem) = result else { return self.release(position, outcome, now) };
        slot.problem = Some(problem);
        match outcome {
            // It comes back after the queue's own visibility timeout, with the rest of its group.
            Outcome::Parked { reason, .. } => {
                self.put_back(position, Outcome::Stuck { reason }, None, &mut Plan::default())
            }
            _ => {
                slot.copy_refused = true;
                self.want(position, want);
            }
        }
    }

    /// Records that a message could not be hidden. It comes back sooner or later all the same.
    pub fn not_hidden(&mut self, position: usize, problem: String) {
        self.slots[position].problem = Some(problem);
    }

    fn decide(&mut self, position: usize, want: Want, round: &mut Round<'_>) {
        // `reason` is why it is parked should it be unable to wait, if it has one of its own.
        let (hold, reason) = match want {
            Want::Retry(_) => (None, None),
            Want::Hold(cause) | Want::HoldUntil(cause, _) => (Some(cause), None),
            Want::Park(reason) => match self.objection(position, want, round) {
                None => return self.park(position, reason, round),
                hold => (hold, Some(reason)),
            },
            Want::Discard => match self.objection(position, want, round) {
                None => return self.release(position, Outcome::Discarded, round.now),
                hold => (hold, Some(Reason::DiscardRefused)),
            },
        };
        let Err(cannot_wait) = self.defer(position, want, hold, round) else { return };
        let untried =
            matches!(hold, Some(HoldCause::Breaker | HoldCause::Early)) && self.slots[position].judgement.is_none();
        if untried && !self.out_of_time {
            self.slots[position].step = Step::Untried;
            self.last_chances.push(position);
        } else {
            self.park(position, reason.unwrap_or(cannot_wait), round);
        }
    }

    /// Why a park or a discard should wait, if it should.
    fn objection(&self, position: usize, want: Want, round: &mut Round<'_>) -> Option<HoldCause> {
        if let Want::Park(reason) = want {
            if !round.has_dead_letter_queue() {
                return None;
            }
            if self.fifo && self.settings.order == Order::Stall
                || self.key_of(position).is_some_and(|key| key.is_full())
            {
                return Some(HoldCause::Stalled);
            }
            let in_outage = self.slots[position].is_in_outage(&round.tracker.guard);
            if matches!(reason, Reason::Exhausted | Reason::Ceiling) && in_outage {
                return Some(HoldCause::Breaker);
            }
        }
        let counts = self.slots[position].judgement.as_ref().is_some_and(|judgement| judgement.verdict.sign_of_outage);
        (counts && !round.tracker.guard.take_park()).then_some(HoldCause::ParkBudget)
    }

    /// Has the message delivered again later, or says why that cannot be done.
    fn defer(
        &mut self,
        position: usize,
        want: Want,
        hold: Option<HoldCause>,
        round: &mut Round<'_>,
    ) -> Result<(), Reason> {
        let mut delay = self.delay(position, want, round.info(), &round.tracker.guard, round.now);
        if let Ok(info) = round.queues.source {
            let delivery = &self.slots[position].message.delivery;
            let safe_for =
                Duration::from_secs(wait::last_safe_moment(info, delivery.sent_at).since(round.now).as_secs());
            match &info.redrive {
                Some(_) if safe_for.is_zero() => return Err(Reason::Retention),
                Some(redrive) if delivery.receive_count >= redrive.max_receives => {
                    return self.copy(position, want, hold, delay.unwrap_or_default(), info, round);
                }
                _ => {}
            }
            // A copy restarts the retention of a message that has nowhere to be parked. In a long
            // outage, it tells new instances that the receives so far were holds and not attempts.
            let slot = &self.slots[position];
            let outage_untold = round.tracker.outage().is_some()
                && round.now.since(slot.first_received_at()) > LONG_OUTAGE
                && !slot.carried().is_some_and(|copy| copy.outage);
            if !safe_for.is_zero() {
                delay = delay.map(|delay| delay.min(safe_for));
            }
            if (safe_for.is_zero() || outage_untold)
                && self.copy(position, want, hold, delay.unwrap_or_default(), info, round).is_ok()
            {
                return Ok(());
            }
        }
        let hide_limit = round.info().map_or(round.queues.dead_letter_limits, |info| info.limits).hide;
        let longest =
            Duration::from_secs(hide_limit.saturating_sub(HIDE_SLACK + round.now.since(self.arrived_at)).as_secs());
        let delay = delay.map(|delay| delay.min(longest));
        let outcome = match want {
            Want::Park(reason) if !round.has_dead_letter_queue() => Outcome::Stuck { reason },
            _ => Outcome::Waiting { hold, delay, copied: false },
        };
        self.put_back(position, outcome, delay, &mut round.plan);
        Ok(())
    }

    /// Leaves a message on its queue, and the rest of its group behind it.
    fn put_back(&mut self, position: usize, outcome: Outcome, delay: Option<Duration>, plan: &mut Plan) {
        let mut next = Some((position, outcome));
        while let Some((position, outcome)) = next {
            self.settle(position, outcome);
            let slot = &self.slots[position];
            // Visibility is each message's own, even within a group.
            plan.hides.extend(delay.map(|delay| (position, slot.message.delivery.receipt.clone(), delay)));
            next = slot
                .follower
                .map(|follower| (follower, Outcome::Waiting { hold: Some(HoldCause::Behind), delay, copied: false }));
        }
    }

    fn copy(
        &mut self,
        position: usize,
        want: Want,
        hold: Option<HoldCause>,
        delay: Duration,
        info: &QueueInfo,
        round: &mut Round<'_>,
    ) -> Result<(), Reason> {
        let slot = &mut self.slots[position];
        if self.fifo {
            return Err(Reason::LastReceive);
        }
        if slot.copy_refused {
            return Err(Reason::CopyRefused);
        }
        if slot.hops() >= info.limits.hops {
            return Err(Reason::OutOfHops);
        }
        let mut context = slot.context(State::Copy, &self.settings, round.now);
        context.hops += 1;
        context.outage = slot.is_in_outage(&round.tracker.guard);
        context.not_before = Some(round.now + delay);
        context.error.iter_mut().for_each(|error| error.stack.clear());
        let content = context.attach_to(slot.message.content(), &info.limits).ok_or(Reason::NoRoom)?;
        let outgoing = Outgoing { content, deduplication_id: None, delay: delay.min(info.limits.delay) };
        slot.step = Step::Sending { want, outcome: Outcome::Waiting { hold, delay: Some(delay), copied: true } };
        round.plan.sends.push(Planned { position, to: Destination::Source, outgoing });
        Ok(())
    }

    fn park(&mut self, position: usize, reason: Reason, round: &mut Round<'_>) {
        if !round.has_dead_letter_queue() {
            let problem =
                round.queues.source.err().unwrap_or("the queue has no dead-letter queue; give it a redrive policy");
            self.slots[position].problem = Some(problem.to_owned());
            // Only a queue with a dead-letter queue can refuse to let a message wait.
            self.defer(position, Want::Park(reason), None, round).ok();
            return;
        }
        let slot = &self.slots[position];
        let follows = self.key_of(position).and_then(|key| key.blocker_of(&slot.message)).map(Into::into);
        let context = Context { reason: Some(reason), follows, ..slot.context(State::Dead, &self.settings, round.now) };
        let (content, unsent_context) =
            match context.attach_to(slot.message.content(), &round.queues.dead_letter_limits) {
                Some(content) => (content, None),
                None => (Content::clone(slot.message.content()), Some(Box::new(context))),
            };
        // New for each trip, or SQS would drop it; the same if this trip is repeated, so that it does.
        let deduplication_id =
            round.info().is_some_and(|info| info.fifo).then(|| format!("dead-{}", slot.message.delivery.id));
        let outgoing = Outgoing { content, deduplication_id, delay: Duration::ZERO };
        self.slots[position].step =
            Step::Sending { want: Want::Park(reason), outcome: Outcome::Parked { reason, unsent_context } };
        self.park_in_key(position);
        round.plan.sends.push(Planned { position, to: Destination::DeadLetters, outgoing });
    }
}
