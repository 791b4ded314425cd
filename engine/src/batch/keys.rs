//! A batch's view of the parked keys, under `park-key`.

use std::collections::HashMap;

use super::Batch;
use super::slot::Step;
use crate::{HoldCause, Order, Outcome, ParkedKey};

pub(super) enum Key {
    /// The store did not answer, so nothing of this group may run or leave.
    Unknown,
    Known {
        parked: ParkedKey,
        changed: bool,
    },
}

impl Key {
    pub(super) fn blocker_of(&self, id: &str) -> Option<&str> {
        match self {
            Self::Known { parked, .. } => parked.blocker_of(id),
            Self::Unknown => None,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        matches!(self, Self::Known { parked, .. } if parked.is_full())
    }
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
        self.keys.insert(group, parked.map_or(Key::Unknown, |parked| Key::Known { parked, changed: false }));
    }

    /// The keys to store before a plan's sends, and again before the batch finishes.
    pub fn changed_keys(&mut self) -> Vec<(String, ParkedKey)> {
        let mut changes = Vec::new();
        for (group, key) in &mut self.keys {
            if let Key::Known { parked, changed } = key
                && std::mem::take(changed)
            {
                changes.push((group.clone(), parked.clone()));
            }
        }
        changes.sort_by(|a, b| a.0.cmp(&b.0));
        changes
    }

    /// Keeps these groups' handled messages on the queue: the store may still be waiting for them.
    pub fn keys_not_stored(&mut self, problems: &HashMap<String, String>) {
        self.keys.extend(problems.keys().map(|group| (group.clone(), Key::Unknown)));
        for slot in &mut self.slots {
            if let Some(problem) = slot.message.content().group.as_ref().and_then(|group| problems.get(group))
                && matches!(slot.step, Step::Settled(Outcome::Handled | Outcome::Duplicate | Outcome::Discarded))
            {
                slot.step =
                    Step::Settled(Outcome::Waiting { hold: Some(HoldCause::Store), delay: None, copied: false });
                slot.problem = Some(problem.clone());
            }
        }
    }

    pub(super) fn key_of(&self, position: usize) -> Option<&Key> {
        self.keys.get(self.slots[position].message.content().group.as_ref()?)
    }

    pub(super) fn park_in_key(&mut self, position: usize) {
        self.change_key(position, |parked, id| {
            parked.park(id);
            true
        });
    }

    pub(super) fn finish_in_key(&mut self, position: usize) {
        self.change_key(position, ParkedKey::finish);
    }

    fn change_key(&mut self, position: usize, change: fn(&mut ParkedKey, &str) -> bool) {
        let message = &self.slots[position].message;
        if let Some(Key::Known { parked, changed }) =
            message.content().group.as_ref().and_then(|group| self.keys.get_mut(group))
        {
            *changed |= change(parked, message.id());
        }
    }
}
