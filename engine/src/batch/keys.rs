//! A batch's view of the parked keys, under `park-key`.

use std::collections::HashMap;

use super::Batch;
use super::slot::Step;
use crate::{HoldCause, KeyChange, Message, Order, Outcome, ParkedKey};

const WAITS_FOR_THE_STORE: Outcome = Outcome::Waiting { hold: Some(HoldCause::Store), delay: None, copied: false };

pub(super) enum Key {
    /// The store did not answer, so nothing of this group may run or leave.
    Unknown,
    Known {
        parked: ParkedKey,
        /// What the batch has done to it since it was last stored.
        changes: Vec<KeyChange>,
    },
}

impl Key {
    pub(super) fn blocker_of(&self, message: &Message) -> Option<&str> {
        match self {
            Self::Known { parked, .. } => parked.blocker_of(message),
            Self::Unknown => None,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        matches!(self, Self::Known { parked, .. } if parked.is_full())
    }
}

fn ends_well(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Handled | Outcome::Duplicate | Outcome::Discarded)
}

impl Batch {
    /// The groups whose keys must be [read](Self::read_key) before any job starts.
    pub fn keys_needed(&self) -> Vec<String> {
        if !self.fifo || self.settings.order != Order::ParkKey {
            return Vec::new();
        }
        self.heads.iter().filter_map(|head| self.slots[*head].message.content().group.clone()).collect()
    }

    /// Takes in a key from the store, or None if the store did not answer.
    pub fn read_key(&mut self, group: String, parked: Option<ParkedKey>) {
        // A call that was running may have ended while the store was being written.
        let changes = match self.keys.remove(&group) {
            Some(Key::Known { changes, .. }) => changes,
            _ => Vec::new(),
        };
        let known = |mut parked: ParkedKey| {
            changes.iter().for_each(|change| parked.apply(change));
            Key::Known { parked, changes }
        };
        self.keys.insert(group, parked.map_or(Key::Unknown, known));
    }

    /// The changes to store before a plan's sends, and again before the batch finishes.
    pub fn changed_keys(&mut self) -> Vec<(String, Vec<KeyChange>)> {
        let mut changed = Vec::new();
        for (group, key) in &mut self.keys {
            if let Key::Known { parked, changes } = key
                && !changes.is_empty()
            {
                changes.extend(parked.done_through());
                changed.push((group.clone(), std::mem::take(changes)));
            }
        }
        changed.sort_by(|a, b| a.0.cmp(&b.0));
        changed
    }

    /// Keeps these groups' handled messages on the queue: the store may still be waiting for them.
    pub fn keys_not_stored(&mut self, problems: &HashMap<String, String>) {
        self.keys.extend(problems.keys().map(|group| (group.clone(), Key::Unknown)));
        for slot in &mut self.slots {
            if let Some(problem) = slot.message.content().group.as_ref().and_then(|group| problems.get(group))
                && matches!(&slot.step, Step::Settled(outcome) if ends_well(outcome))
            {
                slot.step = Step::Settled(WAITS_FOR_THE_STORE);
                slot.problem = Some(problem.clone());
            }
        }
    }

    /// The same, for a message that ends after its group's key could not be stored.
    pub(super) fn unless_key_is_lost(&self, position: usize, outcome: Outcome) -> Outcome {
        let is_lost = matches!(self.key_of(position), Some(Key::Unknown));
        if is_lost && ends_well(&outcome) { WAITS_FOR_THE_STORE } else { outcome }
    }

    pub(super) fn has_changed_keys(&self) -> bool {
        self.keys.values().any(|key| matches!(key, Key::Known { changes, .. } if !changes.is_empty()))
    }

    pub(super) fn key_of(&self, position: usize) -> Option<&Key> {
        self.keys.get(self.slots[position].message.content().group.as_ref()?)
    }

    pub(super) fn park_in_key(&mut self, position: usize) {
        let Some((message, parked, changes)) = self.known_key(position) else { return };
        let id = message.id().to_owned();
        let change = if parked.blocker_of(message).is_some() { KeyChange::Follow(id) } else { KeyChange::Park(id) };
        parked.apply(&change);
        changes.push(change);
    }

    pub(super) fn finish_in_key(&mut self, position: usize) {
        let Some((message, parked, changes)) = self.known_key(position) else { return };
        // This is stored only along with another change, so a healthy group writes nothing.
        if let Some(sequence) = &message.delivery.sequence {
            parked.apply(&KeyChange::DoneThrough(sequence.clone()));
        }
        if parked.is_next(message.id()) {
            let change = KeyChange::Finish(message.id().to_owned());
            parked.apply(&change);
            changes.push(change);
        }
    }

    fn known_key(&mut self, position: usize) -> Option<(&Message, &mut ParkedKey, &mut Vec<KeyChange>)> {
        let message = &self.slots[position].message;
        match self.keys.get_mut(message.content().group.as_ref()?)? {
            Key::Known { parked, changes } => Some((message, parked, changes)),
            Key::Unknown => None,
        }
    }
}
