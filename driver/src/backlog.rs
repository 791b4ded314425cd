//! Messages that wait in memory, for a broker that cannot hide them itself.

use std::collections::{BTreeSet, HashMap, VecDeque};

use backstop_engine::{Delivery, Timestamp};

use crate::{Error, Hide, Receive, Result};

/// Fetched messages, which it gives out, hides and orders as a [`Source`](crate::Source) must.
///
/// `T` is what the broker needs to acknowledge one, such as its offset. No receipt is given twice, so
/// those of messages that were [dropped](Self::drop_where) are void.
///
/// ```
/// # use std::time::Duration;
/// # use backstop_driver::{Backlog, Receive};
/// # use backstop_engine::{Content, Delivery, Timestamp};
/// let (mut backlog, now) = (Backlog::default(), Timestamp::default());
/// let keyed = Delivery { content: Content { group: Some("a".into()), ..Content::new("x") }, ..Delivery::default() };
/// backlog.push(keyed.clone(), 7, true, now);
/// backlog.push(keyed, 8, true, now);
///
/// let one = Receive { max: 1, wait: Duration::ZERO, visibility: Duration::from_secs(30) };
/// let first = backlog.take(one, now).remove(0);
/// assert!(backlog.take(one, now).is_empty(), "the second waits for the first");
/// assert_eq!(backlog.remove(&first.receipt).unwrap().1, 7);
/// assert_eq!(backlog.take(one, now).len(), 1);
/// ```
#[derive(Debug)]
pub struct Backlog<T> {
    /// By the order in which they came.
    held: HashMap<u64, Held<T>>,
    /// Those that no earlier message of their group stands before.
    heads: BTreeSet<(Timestamp, u64)>,
    groups: HashMap<String, VecDeque<u64>>,
    arrivals: u64,
    bytes: usize,
}

#[derive(Debug)]
struct Held<T> {
    delivery: Delivery,
    tag: T,
    ordered: bool,
    due: Timestamp,
    takes: u32,
}

impl<T> Held<T> {
    fn group(&self) -> Option<&String> {
        self.delivery.content.group.as_ref().filter(|_| self.ordered)
    }
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { held: HashMap::new(), heads: BTreeSet::new(), groups: HashMap::new(), arrivals: 0, bytes: 0 }
    }
}

impl<T> Backlog<T> {
    /// Adds a message, to be given out from `due`. If it is `ordered`, it waits for the earlier ones of its group.
    pub fn push(&mut self, delivery: Delivery, tag: T, ordered: bool, due: Timestamp) {
        self.arrivals += 1;
        self.bytes += delivery.content.size();
        let held = Held { delivery, tag, ordered, due, takes: 0 };
        let line = held.group().map(|group| self.groups.entry(group.clone()).or_default());
        if line.as_ref().is_none_or(|line| line.is_empty()) {
            self.heads.insert((due, self.arrivals));
        }
        line.into_iter().for_each(|line| line.push_back(self.arrivals));
        self.held.insert(self.arrivals, held);
    }

    /// Gives out what is due, each group in order, and hides it. Each further take raises a receive count by one.
    pub fn take(&mut self, how: Receive, now: Timestamp) -> Vec<Delivery> {
        let heads: Vec<u64> = self.heads.range(..=(now, u64::MAX)).map(|(_, number)| *number).take(how.max).collect();
        // Heads come first, since different groups can run at once.
        let followers = heads
            .iter()
            .filter_map(|head| self.groups.get(self.held[head].group()?))
            .flat_map(|line| line.iter().skip(1).copied().take_while(|number| self.held[number].due <= now));
        let followers: Vec<u64> = followers.take(how.max - heads.len()).collect();
        heads
            .into_iter()
            .chain(followers)
            .filter_map(|number| self.give_out(number, now, now + how.visibility))
            .collect()
    }

    /// Changes when a message that was given out is due again.
    pub fn hide(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        let number = self.find(&change.receipt)?;
        self.set_due(number, now + change.duration);
        Ok(())
    }

    /// Takes out a message that was given out, which lets its group go on.
    pub fn remove(&mut self, receipt: &str) -> Result<(Delivery, T)> {
        let number = self.find(receipt)?;
        self.unlink(number).ok_or_else(|| stale(receipt))
    }

    /// Takes out every message that `is_dropped` picks, given out or not, and returns them in order.
    pub fn drop_where(&mut self, mut is_dropped: impl FnMut(&Delivery, &T) -> bool) -> Vec<(Delivery, T)> {
        let dropped = self.held.iter().filter(|(_, held)| is_dropped(&held.delivery, &held.tag));
        let numbers: BTreeSet<u64> = dropped.map(|(number, _)| *number).collect();
        numbers.into_iter().filter_map(|number| self.unlink(number)).collect()
    }

    /// When it next has a message to give. None if it is empty.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.heads.first().map(|(due, _)| *due)
    }

    /// How many messages it holds.
    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// The size of their contents.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn give_out(&mut self, number: u64, now: Timestamp, hidden_until: Timestamp) -> Option<Delivery> {
        self.set_due(number, hidden_until);
        let held = self.held.get_mut(&number)?;
        if held.takes == 0 && held.delivery.first_received_at == Timestamp::default() {
            held.delivery.first_received_at = now;
        }
        let receive_count = held.delivery.receive_count.max(1).saturating_add(held.takes);
        held.takes += 1;
        Some(Delivery { receipt: format!("{number}.{}", held.takes), receive_count, ..held.delivery.clone() })
    }

    fn set_due(&mut self, number: u64, due: Timestamp) {
        let Some(held) = self.held.get_mut(&number) else { return };
        if self.heads.remove(&(held.due, number)) {
            self.heads.insert((due, number));
        }
        held.due = due;
    }

    fn find(&self, receipt: &str) -> Result<u64> {
        let parts =
            receipt.split_once('.').and_then(|(number, takes)| Some((number.parse().ok()?, takes.parse().ok()?)));
        let is_current = |(number, takes): &(u64, u32)| self.held.get(number).is_some_and(|held| held.takes == *takes);
        parts.filter(is_current).map(|(number, _)| number).ok_or_else(|| stale(receipt))
    }

    fn unlink(&mut self, number: u64) -> Option<(Delivery, T)> {
        let held = self.held.remove(&number)?;
        self.heads.remove(&(held.due, number));
        self.bytes -= held.delivery.content.size();
        if let Some(group) = held.group()
            && let Some(line) = self.groups.get_mut(group)
        {
            line.binary_search(&number).ok().and_then(|place| line.remove(place));
            match line.front() {
                Some(next) => drop(self.heads.insert((self.held[next].due, *next))),
                None => drop(self.groups.remove(group)),
            }
        }
        Some((held.delivery, held.tag))
    }
}

fn stale(receipt: &str) -> Error {
    Error::Invalid(format!("the receipt {receipt} is stale: the message is gone or was received again"))
}
