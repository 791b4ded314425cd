//! What the engine needs to know about a queue.

use std::time::Duration;

use crate::Limits;

/// How a source makes a message wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The broker hides it, which spends a receive. A copy is made only when receives run out.
    Hide,
    /// A retry is a copy, sent through a delay queue. Holds, and messages that keep an order, wait in place.
    Requeue,
    /// It stays unfinished with its consumer.
    InPlace,
}

/// A queue's settings and depth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueInfo {
    /// Its one name in contexts and logs: the ARN on SQS.
    pub id: String,
    /// Whether it keeps order within a group.
    pub fifo: bool,
    /// How long a receive hides a message.
    pub visibility: Duration,
    /// How long after its send a message is deleted. [`Duration::MAX`] if it never is.
    pub retention: Duration,
    /// Its limits.
    pub limits: Limits,
    /// How its messages wait.
    pub wait: Wait,
    /// The id of its dead-letter queue.
    pub dead_letters: Option<String>,
    /// How many deliveries a message gets before the queue itself dead-letters it, if it ever does.
    pub max_receives: Option<u32>,
    /// Roughly what it held when asked.
    pub depth: Depth,
}

impl QueueInfo {
    /// How long before retention would delete a message its waits end, so that it can be parked or copied.
    pub fn retention_margin(&self) -> Duration {
        (self.retention / 10).min(Duration::from_hours(6)).max(self.visibility * 2).min(self.retention / 2)
    }
}

impl QueueInfo {
    /// How many more waits a message is sure of, from its receives and, off FIFO, from copies.
    pub fn waits_left(&self, receive_count: u32, hops: u32) -> Option<u32> {
        let max_receives = self.max_receives?;
        let copies = if self.fifo { 0 } else { self.limits.copies.saturating_sub(hops) };
        // A copy may spend its first receive on coming early.
        Some(
            max_receives
                .saturating_sub(receive_count)
                .saturating_add(copies.saturating_mul(max_receives.saturating_sub(1))),
        )
    }

    /// The time from a failing message's first receive to its last, without Backstop.
    pub(crate) fn patience(&self) -> Duration {
        self.visibility.saturating_mul(self.max_receives.unwrap_or(0).saturating_sub(1))
    }
}

/// How many messages a queue holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    /// Ready to be received.
    pub visible: u64,
    /// In flight, backing off or delayed.
    pub hidden: u64,
}

impl Depth {
    /// All of them.
    pub fn total(self) -> u64 {
        self.visible + self.hidden
    }
}
