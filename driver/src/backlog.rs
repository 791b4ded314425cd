//! Messages that wait in memory, for a broker that cannot hide them itself.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt::Write;

use backstop_engine::{Delivery, Timestamp};
use foldhash::fast::RandomState;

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
    held: HashMap<u64, Box<Held<T>>, RandomState>,
    /// Those that no earlier message of their group stands before.
    heads: BTreeSet<(Timestamp, u64)>,
    groups: HashMap<String, VecDeque<u64>, RandomState>,
    arrivals: u64,
    bytes: usize,
}

/// How one message of a [`Backlog`] stands.
#[derive(Debug)]
pub struct Standing<'a, T> {
    /// The message, with the time of its first receive if it has had one.
    pub delivery: &'a Delivery,
    /// As it was pushed.
    pub tag: &'a T,
    /// Its receives so far, with those that it came with.
    pub receives: u32,
    /// When it can next be given out.
    pub due: Timestamp,
    /// Whether it has been given out, and not [put back](Backlog::put_back).
    pub is_out: bool,
}

#[derive(Debug)]
struct Held<T> {
    delivery: Delivery,
    tag: T,
    ordered: bool,
    is_head: bool,
    state: State,
    due: Timestamp,
    /// Tells its receipts apart.
    takes: u32,
    receives: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    New,
    Out,
    PutBack,
}

impl<T> Held<T> {
    fn group(&self) -> Option<&String> {
        self.delivery.content.group.as_ref().filter(|_| self.ordered)
    }
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { held: HashMap::default(), heads: BTreeSet::new(), groups: HashMap::default(), arrivals: 0, bytes: 0 }
    }
}

impl<T> Backlog<T> {
    /// Adds a message, to be given out from `due`. If it is `ordered`, it waits for the earlier ones of its group.
    pub fn push(&mut self, delivery: Delivery, tag: T, ordered: bool, due: Timestamp) {
        self.arrivals += 1;
        self.bytes += delivery.content.size();
        let (number, receives) = (self.arrivals, delivery.receive_count.saturating_sub(1));
        let mut held =
            Box::new(Held { delivery, tag, ordered, is_head: true, state: State::New, due, takes: 0, receives });
        match held.group().map(|group| (group, self.groups.get_mut(group))) {
            Some((_, Some(line))) => {
                line.push_back(number);
                held.is_head = false;
            }
            Some((group, None)) => drop(self.groups.insert(group.clone(), [number].into())),
            None => {}
        }
        if held.is_head {
            self.heads.insert((due, number));
        }
        self.held.insert(number, held);
    }

    /// Gives out what is due, each group in order, and hides it. Each further take raises a receive count by one.
    pub fn take(&mut self, how: Receive, now: Timestamp) -> Vec<Delivery> {
        // Heads come first, since different groups can run at once.
        let mut numbers: Vec<u64> =
            self.heads.range(..=(now, u64::MAX)).map(|(_, number)| *number).take(how.max).collect();
        let heads = numbers.len();
        for place in 0..heads {
            let share = (how.max - numbers.len()).div_ceil(heads - place);
            if share == 0 {
                break;
            }
            numbers.extend(self.followers_due(numbers[place], now).take(share));
        }
        let mut deliveries = Vec::with_capacity(numbers.len());
        deliveries.extend(numbers.into_iter().filter_map(|number| self.give_out(number, now, now + how.visibility)));
        deliveries
    }

    /// Changes when a message that was given out is due again.
    pub fn hide(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        let number = self.find(&change.receipt)?;
        self.set_due(number, now + change.duration);
        Ok(())
    }

    /// Like [`hide`](Self::hide), for a message that no handler has any longer.
    ///
    /// It will come again without the rest of its group. Its receive does not count if it is handed back with
    /// no wait, or only waits behind another that was put back.
    pub fn put_back(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        let number = self.find(&change.receipt)?;
        let is_behind = self.ahead_of(number).is_some_and(|ahead| ahead.state == State::PutBack);
        let Some(held) = self.set_due(number, now + change.duration) else { return Ok(()) };
        if (is_behind || change.duration.is_zero()) && held.state == State::Out {
            held.receives -= 1;
            if held.receives == 0 {
                held.delivery.first_received_at = Timestamp::default();
            }
        }
        held.state = State::PutBack;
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

    /// Every message, in no order.
    pub fn iter(&self) -> impl Iterator<Item = Standing<'_, T>> {
        self.held.values().map(|held| Standing {
            delivery: &held.delivery,
            tag: &held.tag,
            receives: held.receives,
            due: held.due,
            is_out: held.state == State::Out,
        })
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

    /// The later messages of its group that can be given out along with `head`.
    fn followers_due(&self, head: u64, now: Timestamp) -> impl Iterator<Item = u64> {
        let head = &self.held[&head];
        let may_fail_again = head.state == State::PutBack && head.receives > 0;
        let line = head.group().filter(|_| !may_fail_again).and_then(|group| self.groups.get(group));
        line.into_iter().flatten().skip(1).copied().take_while(move |number| self.held[number].due <= now)
    }

    fn ahead_of(&self, number: u64) -> Option<&Held<T>> {
        let line = self.groups.get(self.held.get(&number)?.group()?)?;
        let place = line.binary_search(&number).ok()?.checked_sub(1)?;
        Some(self.held.get(&line[place])?)
    }

    fn give_out(&mut self, number: u64, now: Timestamp, hidden_until: Timestamp) -> Option<Delivery> {
        let held = self.set_due(number, hidden_until)?;
        if held.delivery.first_received_at == Timestamp::default() {
            held.delivery.first_received_at = now;
        }
        (held.state, held.takes, held.receives) = (State::Out, held.takes + 1, held.receives.saturating_add(1));
        let mut receipt = String::with_capacity(16);
        write!(receipt, "{number}.{}", held.takes).ok()?;
        Some(Delivery { receipt, receive_count: held.receives, ..held.delivery.clone() })
    }

    fn set_due(&mut self, number: u64, due: Timestamp) -> Option<&mut Held<T>> {
        let held = self.held.get_mut(&number)?;
        if held.is_head {
            self.heads.remove(&(held.due, number));
            self.heads.insert((due, number));
        }
        held.due = due;
        Some(held)
    }

    fn find(&self, receipt: &str) -> Result<u64> {
        let parts =
            receipt.split_once('.').and_then(|(number, takes)| Some((number.parse().ok()?, takes.parse().ok()?)));
        let is_current = |(number, takes): &(u64, u32)| self.held.get(number).is_some_and(|held| held.takes == *takes);
        parts.filter(is_current).map(|(number, _)| number).ok_or_else(|| stale(receipt))
    }

    fn unlink(&mut self, number: u64) -> Option<(Delivery, T)> {
        let held = self.held.remove(&number)?;
        self.bytes -= held.delivery.content.size();
        if held.is_head {
            self.heads.remove(&(held.due, number));
        }
        if let Some(group) = held.group()
            && let Some(line) = self.groups.get_mut(group)
        {
            let place = if held.is_head { Some(0) } else { line.binary_search(&number).ok() };
            place.and_then(|place| line.remove(place));
            match line.front().and_then(|next| Some((*next, self.held.get_mut(next)?))) {
                Some((number, next)) if !next.is_head => {
                    next.is_head = true;
                    self.heads.insert((next.due, number));
                }
                Some(_) => {}
                None => drop(self.groups.remove(group)),
            }
        }
        Some((held.delivery, held.tag))
    }
}

fn stale(receipt: &str) -> Error {
    Error::Invalid(format!("the receipt {receipt} is stale: the message is gone or was received again"))
}
