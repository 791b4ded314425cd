//! The messages of one queue, indexed so that no operation scans them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use backstop_engine::{Depth, Timestamp};

use super::item::Item;

/// Orders messages by age, which is also FIFO order and the order in which retention takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) sent_at: Timestamp,
    pub(super) serial: u64,
}

#[derive(Default)]
pub(super) struct Shelf {
    items: BTreeMap<Key, Box<Item>>,
    hidden: BTreeSet<(Timestamp, Key)>,
    /// Where a receive can start: any visible message, or on FIFO the visible head of a group.
    ready: BTreeSet<Key>,
    in_flight: usize,
    fifo: Option<Groups>,
}

#[derive(Default)]
struct Groups {
    members: HashMap<Option<Box<str>>, BTreeSet<Key>>,
    window: usize,
    /// Messages too deep in the queue to be seen yet.
    beyond_window: BTreeSet<Key>,
}

impl Shelf {
    pub(super) fn new(fifo_window: Option<usize>) -> Self {
        Self { fifo: fifo_window.map(|window| Groups { window, ..Groups::default() }), ..Self::default() }
    }

    pub(super) fn get(&self, key: Key) -> Option<&Item> {
        self.items.get(&key).map(AsRef::as_ref)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, &Item)> {
        self.items.iter().map(|(key, item)| (*key, item.as_ref()))
    }

    pub(super) fn depth(&self) -> Depth {
        Depth { visible: (self.items.len() - self.hidden.len()) as u64, hidden: self.hidden.len() as u64 }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub(super) fn first_ready(&self) -> Option<Key> {
        self.ready.first().copied()
    }

    pub(super) fn next_reveal(&self) -> Option<Timestamp> {
        self.hidden.first().map(|(until, _)| *until)
    }

    /// The message behind `key` in its FIFO group, if that one is visible.
    pub(super) fn visible_follower(&self, key: Key) -> Option<Key> {
        let members = &self.fifo.as_ref()?.members[&self.items[&key].group];
        members.range(key..).nth(1).copied().filter(|next| self.items[next].hidden_until.is_none())
    }

    pub(super) fn insert(&mut self, key: Key, item: Box<Item>) {
        if let Some(until) = item.hidden_until {
            self.hidden.insert((until, key));
        }
        self.items.insert(key, item);
        match &mut self.fifo {
            Some(groups) => {
                groups.beyond_window.insert(key);
                self.fill_window();
            }
            None => self.offer(key),
        }
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Box<Item>> {
        self.unindex(key);
        let item = self.items.remove(&key)?;
        if let Some(groups) = &mut self.fifo
            && !groups.beyond_window.remove(&key)
            && let Some(members) = groups.members.get_mut(&item.group)
        {
            members.remove(&key);
            match members.first() {
                Some(&head) => self.offer(head),
                None => drop(groups.members.remove(&item.group)),
            }
            self.fill_window();
        }
        Some(item)
    }

    /// Changes a message, keeping the indexes true.
    pub(super) fn update(&mut self, key: Key, change: impl FnOnce(&mut Item)) {
        self.unindex(key);
        let Some(item) = self.items.get_mut(&key) else { return };
        change(item);
        match item.hidden_until {
            Some(until) => {
                self.hidden.insert((until, key));
                self.in_flight += usize::from(item.received_here);
            }
            None => self.offer(key),
        }
    }

    pub(super) fn reveal_due(&mut self, now: Timestamp) {
        while let Some(&(_, key)) = self.hidden.first().filter(|(until, _)| *until <= now) {
            self.update(key, |item| item.hidden_until = None);
        }
    }

    fn unindex(&mut self, key: Key) {
        let Some(item) = self.items.get(&key) else { return };
        match item.hidden_until {
            Some(until) => {
                self.hidden.remove(&(until, key));
                self.in_flight -= usize::from(item.received_here);
            }
            None => drop(self.ready.remove(&key)),
        }
    }

    fn offer(&mut self, key: Key) {
        let item = &self.items[&key];
        let leads = |groups: &Groups| groups.members.get(&item.group).and_then(BTreeSet::first) == Some(&key);
        if item.hidden_until.is_none() && self.fifo.as_ref().is_none_or(leads) {
            self.ready.insert(key);
        }
    }

    fn fill_window(&mut self) {
        while let Some(groups) = &mut self.fifo
            && self.items.len() - groups.beyond_window.len() < groups.window
            && let Some(key) = groups.beyond_window.pop_first()
        {
            groups.members.entry(self.items[&key].group.clone()).or_default().insert(key);
            self.offer(key);
        }
    }
}
