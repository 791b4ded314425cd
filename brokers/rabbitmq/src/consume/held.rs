//! The messages that one channel has fetched and not acknowledged.

use std::collections::HashMap;
use std::time::Duration;

use backstop_driver::{Backlog, Error, Hide, Receive, Result};
use backstop_engine::{Delivery, Timestamp};

use super::acks::Acks;
use super::window::Window;

/// A message that is hidden for longer moves to a delay queue, well before any consumer timeout.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// A message that no handler has had time for goes back for another worker.
const LONGEST_IN_LINE: Duration = Duration::from_mins(2);

/// A message that is to be replaced by a copy.
pub(super) struct Move {
    pub(super) delivery: Delivery,
    pub(super) tag: u64,
    pub(super) to: Place,
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    /// The back of its queue or its shelter, once it is due. `returns` is how often it has gone unacknowledged.
    Queue {
        due: Option<Timestamp>,
        returns: u32,
    },
    DeadLetters,
}

struct Hold {
    since: Timestamp,
    until: Timestamp,
}

pub(super) struct Held {
    pub(super) backlog: Backlog<u64>,
    pub(super) acks: Acks,
    pub(super) window: Window,
    pub(super) moves: Vec<Move>,
    /// The delivery tags of a message and of its spare.
    pub(super) spare: Option<(u64, u64)>,
    /// How many receives are waiting for a message.
    pub(super) waiting: usize,
    /// Starts each receipt, so that those of another channel are refused.
    prefix: String,
    /// Messages that are hidden, and that no handler has, by their receipts.
    holds: HashMap<String, Hold>,
}

impl Held {
    pub(super) fn new() -> Self {
        Self {
            backlog: Backlog::default(),
            acks: Acks::default(),
            window: Window::new(),
            moves: Vec::new(),
            spare: None,
            waiting: 0,
            prefix: format!("{:08x}/", fastrand::u32(..)),
            holds: HashMap::new(),
        }
    }

    pub(super) fn take(&mut self, how: Receive, now: Timestamp) -> Vec<Delivery> {
        self.window.ask(how.max);
        let mut deliveries = self.backlog.take(how, now);
        deliveries.iter_mut().for_each(|delivery| delivery.receipt.insert_str(0, &self.prefix));
        deliveries
    }

    pub(super) fn hide(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        let change = Hide { receipt: self.own(&change.receipt)?.into(), duration: change.duration };
        self.backlog.put_back(&change, now)?;
        self.holds.insert(change.receipt, Hold { since: now, until: now + change.duration });
        Ok(())
    }

    /// Keeps a message hidden while a handler has it.
    pub(super) fn renew(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        let change = Hide { receipt: self.own(&change.receipt)?.into(), duration: change.duration };
        self.holds.remove(&change.receipt);
        self.backlog.hide(&change, now)
    }

    pub(super) fn delete(&mut self, receipt: &str) -> Result<()> {
        let (_, tag) = self.backlog.remove(self.own(receipt)?)?;
        self.finish(tag);
        self.window.finished();
        Ok(())
    }

    /// Has a message acknowledged, with its spare if it has one.
    pub(super) fn finish(&mut self, tag: u64) {
        if let Some((_, spare)) = self.spare.take_if(|(original, _)| *original == tag) {
            self.acks.finish(spare);
        }
        self.acks.finish(tag);
    }

    /// The prefetch to have now.
    pub(super) fn next_window(&mut self, now: Timestamp) -> usize {
        let is_dry = self.backlog.next_due().is_none_or(|due| due > now);
        self.window.next_size(self.acks.unfinished(), is_dry, self.waiting > 0)
    }

    /// Forgets the holds that have ended.
    pub(super) fn prune(&mut self, now: Timestamp) {
        self.holds.retain(|_, hold| hold.until > now);
    }

    /// Picks out the messages that should wait on the broker instead.
    pub(super) fn evict(&mut self, now: Timestamp) {
        let is_crowded = self.window.is_spent(self.holds.len() * 2);
        for (receipt, hold) in self.holds.extract_if(|_, hold| is_crowded || now.since(hold.since) >= LONGEST_HOLD) {
            if let Ok((delivery, tag)) = self.backlog.remove(&receipt) {
                self.moves.push(Move { delivery, tag, to: Place::Queue { due: Some(hold.until), returns: 0 } });
            }
        }
        let everything = Receive { max: usize::MAX, wait: Duration::ZERO, visibility: Duration::ZERO };
        for overdue in self.backlog.take(everything, now - LONGEST_IN_LINE) {
            if let Ok((delivery, tag)) = self.backlog.remove(&overdue.receipt) {
                let delivery = Delivery { first_received_at: Timestamp::default(), ..delivery };
                self.moves.push(Move { delivery, tag, to: Place::Queue { due: None, returns: 0 } });
                self.window.reset();
            }
        }
    }

    /// Picks out every message.
    pub(super) fn evict_all(&mut self) {
        let all = self.backlog.drop_where(|_, _| true).into_iter();
        self.moves.extend(all.map(|(delivery, tag)| Move {
            delivery,
            tag,
            to: Place::Queue { due: None, returns: 0 },
        }));
    }

    fn own<'a>(&self, receipt: &'a str) -> Result<&'a str> {
        receipt.strip_prefix(&self.prefix).ok_or_else(void_receipt)
    }
}

pub(crate) fn void_receipt() -> Error {
    Error::Invalid("the receipt is void: its channel has closed, and RabbitMQ will deliver the message again".into())
}
