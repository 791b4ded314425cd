//! A broker's own way to read a dead-letter queue.

use async_trait::async_trait;
use backstop_engine::Message;
use serde::{Deserialize, Serialize};

use crate::{Entries, Result};

/// What a [`DeadLetterReader`] is opened for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    /// It may remove messages, so no other exclusive reader, in any process, may be given the same ones.
    pub exclusive: bool,
    /// The user accepts that looking spends deliveries, on a queue that limits them.
    pub spend_receives: bool,
}

/// One pass over a dead-letter queue. Whatever it does not remove stays as it was, even if it is dropped.
#[async_trait]
pub trait DeadLetterReader: Send + Sync {
    /// Some messages that it has not given before, with those of a group in order. The broker may have
    /// filled in their contexts from another tool's headers.
    ///
    /// None at the end, after which it may be asked again for new arrivals.
    async fn next(&mut self) -> Result<Option<Vec<Message>>>;

    /// Removes messages of the last page for good, by their deliveries' ids. Only an exclusive reader is asked to.
    async fn remove(&mut self, ids: &[&str]) -> Entries;

    /// Whether what it has read is kept from other readers until it finishes.
    fn holds_messages(&self) -> bool;

    /// Hands back what it holds. `early` says that the caller stopped before the end, which is no [`Gap`].
    async fn finish(self: Box<Self>, early: bool) -> Coverage;
}

/// Why a scan did not see everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gap {
    /// A FIFO queue shows nothing behind the messages of a group that are held.
    FifoGroups,
    /// The broker would hide no more messages at once.
    InFlightLimit,
    /// Another reader has messages hidden, or the queue's count lags.
    Hidden,
    /// Everything that was there at the start was seen, and more keeps arriving.
    StillArriving,
    /// The stored bytes of some messages cannot be read.
    Damaged,
    /// It was asked to stop.
    Interrupted,
}

/// How much of the queue was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Messages seen, each counted once.
    pub seen: u64,
    /// About how many of those that were there at the start were not seen.
    pub unseen: u64,
    /// None if it saw everything, or all that was wanted.
    pub gap: Option<Gap>,
    /// Messages that the queue would not show again at once. They return within two minutes.
    pub left_hidden: u64,
}

impl Coverage {
    /// Whether nothing was missed and nothing is left hidden.
    pub fn is_complete(&self) -> bool {
        self.gap.is_none() && self.left_hidden == 0
    }
}
