//! One batch of deliveries, from its arrival to a decision on each message.

mod calls;
mod choose;
mod delay;
mod endings;
mod evidence;
mod keys;
mod plan;
mod slot;
mod verdicts;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

pub use self::calls::{Grouping, Job};
pub use self::endings::Ending;
use self::keys::Key;
pub use self::plan::{Destination, Plan, Planned};
use self::slot::{Company, Intent, Slot, Step, is_early};
use crate::{Decision, Delivery, HoldCause, Message, Outcome, Reason, Settings, Timestamp, Timetable, Tracker};

/// Deliveries from one queue, in the order it gave them.
#[derive(Clone, Debug, Default)]
pub struct Arrival {
    /// The queue's id.
    pub queue: Arc<str>,
    /// Whether order within a group must hold.
    pub fifo: bool,
    /// The messages.
    pub deliveries: Vec<Delivery>,
}

/// The state machine of one batch. A driver repeats these steps until nothing is left to do:
///
/// 1. Run what [`next_call`](Self::next_call) gives and report each [`end`](Self::end).
/// 2. Put each failure's [`case`](Self::case) to the policy and pass on its [`apply_verdict`](Self::apply_verdict).
/// 3. Carry out the [`plan`](Self::plan) and report each [`sent`](Self::sent).
///
/// It can stop anywhere: [`finish`](Self::finish) leaves every undecided message on its queue.
///
/// ```
/// # use backstop_engine::*;
/// let (settings, now) = (std::sync::Arc::new(Settings::default()), Timestamp::default());
/// let mut tracker = Tracker::new(&settings);
/// let arrival = Arrival { deliveries: vec![Delivery::default(); 2], ..Arrival::default() };
/// let timetable = Timetable::new(now, now + std::time::Duration::from_secs(30));
/// let mut batch = Batch::new(arrival, Grouping::Alone, timetable, settings, &mut tracker, 0);
///
/// let job = batch.next_call(&mut tracker, now).remove(0);
/// batch.end(job.position, Ending::Succeeded, &mut tracker, now);
///
/// let released: Vec<_> = batch.finish(&mut tracker).iter().map(|d| d.outcome.releases()).collect();
/// assert_eq!(released, [true, false]);
/// ```
pub struct Batch {
    settings: Arc<Settings>,
    slots: Vec<Slot>,
    fifo: bool,
    grouping: Grouping,
    timetable: Timetable,
    /// First of each group, or every message off FIFO; emptied when the work starts.
    heads: Vec<usize>,
    /// May run, if the breaker allows. Those that can share a call come first.
    ready: VecDeque<usize>,
    /// Cannot wait any longer, so they run whatever the breaker says.
    cannot_wait: VecDeque<usize>,
    /// Wait for the next plan.
    intending: Vec<usize>,
    unsettled: usize,
    /// Parks that its successes have earned, and when the last of them was.
    earned: f64,
    last_success: Timestamp,
    has_called: bool,
    /// Whether a call with one of its messages has hung, on this receive or an earlier one.
    has_hung: bool,
    /// No further call starts.
    closed: bool,
    keys: HashMap<String, Key>,
    jitter: fastrand::Rng,
    /// One draw for all its holds, so that the batch comes back as one invocation and not as ten.
    hold_draw: f64,
}

impl Batch {
    /// Takes in a batch. `seed` fixes its jitter.
    pub fn new(
        arrival: Arrival,
        grouping: Grouping,
        timetable: Timetable,
        settings: Arc<Settings>,
        tracker: &mut Tracker,
        seed: u64,
    ) -> Self {
        let Arrival { queue, fifo, deliveries } = arrival;
        // A claim or a parked key can stop any message, and then the rest of its group must wait.
        let store_can_stop_groups = fifo && settings.needs_store();
        let grouping = if grouping == Grouping::Whole && store_can_stop_groups { Grouping::Heads } else { grouping };
        let mut slots: Vec<Slot> = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            let seen = tracker.memory.recall(&delivery.id);
            slots.push(Slot::new(Message::open(queue.clone(), delivery), seen));
        }
        let heads = if fifo { link_groups(&mut slots) } else { (0..slots.len()).collect() };
        Self {
            settings,
            fifo,
            grouping,
            timetable,
            ready: VecDeque::with_capacity(heads.len()),
            heads,
            cannot_wait: VecDeque::new(),
            intending: Vec::new(),
            unsettled: slots.len(),
            earned: 0.0,
            last_success: timetable.start,
            has_called: false,
            has_hung: slots.iter().any(|slot| slot.seen.overruns > 0),
            closed: false,
            keys: HashMap::new(),
            jitter: fastrand::Rng::with_seed(seed),
            hold_draw: fastrand::Rng::with_seed(!seed).f64(),
            slots,
        }
    }

    /// Whether every message has its outcome.
    pub fn is_settled(&self) -> bool {
        self.unsettled == 0
    }

    /// The receipts of the messages that are still in hand: neither put back nor reported.
    pub fn receipts_in_hand(&self) -> Vec<String> {
        let put_back = |slot: &Slot| matches!(&slot.step, Step::Settled(outcome) if !outcome.releases());
        let in_hand = self.slots.iter().filter(|slot| !slot.is_reported && !put_back(slot));
        in_hand.map(|slot| slot.message.delivery.receipt.clone()).collect()
    }

    /// Gives out the decisions that are final, so that they need not wait for a slow call.
    pub fn take_settled(&mut self, tracker: &mut Tracker) -> Vec<Decision> {
        // A success is taken back if its group's key cannot be stored.
        if self.has_changed_keys() {
            return Vec::new();
        }
        let settled = self.slots.iter_mut().filter(|slot| slot.is_settled() && !slot.is_reported);
        settled.map(|slot| slot.report(tracker)).collect()
    }

    /// Ends the batch with one decision for each delivery that has not been taken already, in their order.
    pub fn finish(&mut self, tracker: &mut Tracker) -> Vec<Decision> {
        self.closed = true;
        if self.earned > 0.0 {
            tracker.guard.earned(std::mem::take(&mut self.earned), self.last_success);
        }
        let mut decisions = Vec::with_capacity(self.slots.len());
        let unreported = std::mem::take(&mut self.slots).into_iter().filter(|slot| !slot.is_reported);
        decisions.extend(unreported.map(|mut slot| slot.report(tracker)));
        decisions
    }

    /// Gives a message its turn, now that nothing is ahead of it.
    fn admit(&mut self, position: usize, now: Timestamp) {
        self.slots[position].has_turn = true;
        let slot = &self.slots[position];
        match self.key_of(position) {
            Some(Key::Unknown) => self.intend(position, Intent::Hold(HoldCause::Store)),
            Some(key) if key.blocker_of(&slot.message).is_some() => {
                self.intend(position, Intent::Park(Reason::Follows))
            }
            _ => match slot.not_before(&self.settings).filter(|due| is_early(now, *due)) {
                Some(due) => self.intend(position, Intent::HoldUntil(HoldCause::Early, due)),
                None if self.grouping != Grouping::Alone && slot.company == Company::Any => {
                    self.ready.push_front(position)
                }
                None => self.ready.push_back(position),
            },
        }
    }

    fn intend(&mut self, position: usize, intent: Intent) {
        self.slots[position].step = Step::Intends(intent);
        self.intending.push(position);
    }

    fn settle(&mut self, position: usize, outcome: Outcome) {
        self.slots[position].step = Step::Settled(outcome);
        self.unsettled -= 1;
    }

    /// Settles a message that leaves its queue, which lets its group go on.
    fn release(&mut self, position: usize, outcome: Outcome, now: Timestamp) {
        if !matches!(outcome, Outcome::Parked { .. }) {
            self.finish_in_key(position);
        }
        self.settle(position, self.unless_key_is_lost(position, outcome));
        if !self.slots[position].has_turn {
            return;
        }
        // A handler that takes its batch whole may have finished later messages already, or be running them.
        let next = self.followers(position).find(|follower| !self.slots[*follower].is_released());
        match next.map(|next| (next, &self.slots[next].step)) {
            Some((next, Step::Untried)) => self.admit(next, now),
            Some((next, _)) => self.slots[next].has_turn = true,
            None => {}
        }
    }

    /// The later messages of its group, in order.
    fn followers(&self, position: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.slots[position].follower, |follower| self.slots[*follower].follower)
    }
}

/// Links each message to the next of its group, and returns those that none is ahead of.
fn link_groups(slots: &mut [Slot]) -> Vec<usize> {
    let mut last_of_group = HashMap::new();
    let ahead: Vec<_> = slots
        .iter()
        .enumerate()
        .map(|(position, slot)| last_of_group.insert(slot.message.content().group.as_ref()?, position))
        .collect();
    let mut heads = Vec::new();
    for (position, ahead) in ahead.into_iter().enumerate() {
        slots[position].ordered = slots[position].message.content().group.is_some();
        match ahead {
            Some(ahead) => {
                slots[ahead].follower = Some(position);
                // The message ahead is still here, so this one has not had its turn before.
                slots[position].excuse_earlier_receives();
            }
            None => heads.push(position),
        }
    }
    heads
}
