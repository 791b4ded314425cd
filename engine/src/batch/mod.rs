//! One batch of deliveries, from its arrival to a decision on each message.

mod delay;
mod keys;
mod plan;
mod run;
mod slot;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use self::keys::Key;
pub use self::plan::{Destination, Plan, Planned, Queues};
pub use self::run::{Ending, Job};
use self::slot::{Slot, Step, Want, is_early};
use crate::{Decision, Delivery, HoldCause, Message, Outcome, Reason, Settings, Timestamp, Tracker};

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
/// 1. Run what [`next_jobs`](Self::next_jobs) gives and report each [`end`](Self::end).
/// 2. Put each failure's [`case`](Self::case) to the policy and pass on its [`rule`](Self::rule).
/// 3. Carry out the [`plan`](Self::plan) and report each [`sent`](Self::sent).
///
/// It can stop anywhere: [`finish`](Self::finish) leaves every undecided message on its queue.
///
/// ```
/// # use backstop_engine::*;
/// let (settings, now) = (std::sync::Arc::new(Settings::default()), Timestamp::default());
/// let mut tracker = Tracker::new(&settings);
/// let arrival = Arrival { deliveries: vec![Delivery::default(); 2], ..Arrival::default() };
/// let mut batch = Batch::new(arrival, settings, &mut tracker, now, 0);
///
/// let job = batch.next_jobs(1, &mut tracker, now).remove(0);
/// batch.end(job.position, Ending::Succeeded, &mut tracker, now);
///
/// let released: Vec<_> = batch.finish(&mut tracker).iter().map(|d| d.outcome.releases()).collect();
/// assert_eq!(released, [true, false]);
/// ```
pub struct Batch {
    settings: Arc<Settings>,
    slots: Vec<Slot>,
    fifo: bool,
    arrived_at: Timestamp,
    /// First of each group, or every message off FIFO; emptied when the work starts.
    heads: Vec<usize>,
    /// May run, if the breaker allows.
    ready: VecDeque<usize>,
    /// Cannot wait any longer, so they run whatever the breaker says.
    last_chances: Vec<usize>,
    /// Wait for the next plan.
    wanting: Vec<usize>,
    unsettled: usize,
    out_of_time: bool,
    keys: HashMap<String, Key>,
    jitter: fastrand::Rng,
    /// One draw for all its holds, so that the batch comes back as one invocation and not as ten.
    hold_draw: f64,
}

impl Batch {
    /// Takes in a batch. `seed` fixes its jitter.
    pub fn new(arrival: Arrival, settings: Arc<Settings>, tracker: &mut Tracker, now: Timestamp, seed: u64) -> Self {
        let Arrival { queue, fifo, deliveries } = arrival;
        tracker.guard.begin_batch(now);
        let mut slots: Vec<Slot> = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            let seen = if delivery.receive_count > 1 { tracker.recall(&delivery.id) } else { Default::default() };
            let mut slot = Slot::new(Message::open(queue.clone(), delivery), seen);
            // During an outage, the receives that we did not see were most likely holds.
            if tracker.guard.was_open_since(slot.message.delivery.first_received_at)
                || slot.is_in_outage(&tracker.guard)
            {
                slot.excuse_earlier_receives();
            }
            slots.push(slot);
        }
        let heads = if fifo { link_groups(&mut slots) } else { (0..slots.len()).collect() };
        Self {
            settings,
            fifo,
            arrived_at: now,
            ready: VecDeque::with_capacity(heads.len()),
            heads,
            last_chances: Vec::new(),
            wanting: Vec::new(),
            unsettled: slots.len(),
            out_of_time: false,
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

    /// The receipts of the messages that are still in hand: neither put back nor replaced.
    pub fn receipts_in_hand(&self) -> Vec<String> {
        let put_back = |slot: &&Slot| matches!(&slot.step, Step::Settled(outcome) if !outcome.releases());
        self.slots.iter().filter(|slot| !put_back(slot)).map(|slot| slot.message.delivery.receipt.clone()).collect()
    }

    /// Ends the batch with one decision for each delivery, in their order.
    pub fn finish(&mut self, tracker: &mut Tracker) -> Vec<Decision> {
        self.out_of_time = true;
        let decide = |mut slot: Slot| {
            let outcome = match slot.step {
                Step::Settled(outcome) => outcome,
                _ => Outcome::Waiting { hold: Some(HoldCause::Deadline), delay: None, copied: false },
            };
            if !outcome.releases() {
                match slot.judgement {
                    Some(_) => slot.seen.failed_receives += 1,
                    None => slot.seen.idle_receives += 1,
                }
                tracker.remember(&slot.message.delivery.id, slot.seen);
            }
            Decision { message: slot.message, outcome, judgement: slot.judgement, problem: slot.problem }
        };
        std::mem::take(&mut self.slots).into_iter().map(decide).collect()
    }

    fn admit_heads(&mut self, now: Timestamp) {
        for position in std::mem::take(&mut self.heads) {
            self.admit(position, now);
        }
    }

    /// Gives a message its turn, now that nothing is ahead of it.
    fn admit(&mut self, position: usize, now: Timestamp) {
        let slot = &self.slots[position];
        match self.key_of(position) {
            Some(Key::Unknown) => self.want(position, Want::Hold(HoldCause::Store)),
            Some(key) if key.blocker_of(&slot.message).is_some() => self.want(position, Want::Park(Reason::Follows)),
            _ => match slot.not_before(&self.settings).filter(|due| is_early(now, *due)) {
                Some(due) => self.want(position, Want::HoldUntil(HoldCause::Early, due)),
                None => self.ready.push_back(position),
            },
        }
    }

    fn want(&mut self, position: usize, want: Want) {
        self.slots[position].step = Step::Wants(want);
        self.wanting.push(position);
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
        self.settle(position, outcome);
        if let Some(follower) = self.slots[position].follower {
            self.admit(follower, now);
        }
    }
}

/// Links each message to the next of its group, and returns the first of each group.
fn link_groups(slots: &mut [Slot]) -> Vec<usize> {
    let mut last_of_group = HashMap::new();
    let ahead: Vec<_> = slots
        .iter()
        .enumerate()
        .map(|(position, slot)| last_of_group.insert(&slot.message.content().group, position))
        .collect();
    let mut heads = Vec::new();
    for (position, ahead) in ahead.into_iter().enumerate() {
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
