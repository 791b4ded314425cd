//! What a broker can offer when it keeps its messages itself.

use std::any::Any;

use backstop_engine::{Delivery, Outgoing};

use crate::Result;

/// Some of a queue's messages, in order.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Those that could be read. Their receipts serve to delete them.
    pub deliveries: Vec<Delivery>,
    /// How many were passed over, because their stored bytes are damaged.
    pub damaged: u64,
    /// Where the next page starts.
    pub cursor: u64,
}

impl Page {
    /// Whether the queue had nothing more.
    pub fn is_end(&self) -> bool {
        self.deliveries.is_empty() && self.damaged == 0
    }
}

/// Held until it is dropped.
pub type Lock = Box<dyn Any + Send + Sync>;

/// Reads and fills queues without the limits of a request. Calls block the thread.
pub trait DirectAccess: Send + Sync {
    /// Reads messages without receiving them, hidden ones too. Start with a cursor of 0.
    fn page(&self, queue: &str, cursor: u64) -> Result<Page>;

    /// Keeps out other callers of this, in any process. Reading hides nothing, so only this stops
    /// two of them from acting on one message.
    fn lock_for_changes(&self) -> Result<Lock>;

    /// Sends all of `messages` or, at the first error, none.
    fn send_all(&self, queue: &str, messages: &mut dyn Iterator<Item = Result<Outgoing>>) -> Result<()>;
}
