//! The calls that Backstop makes on a queue.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Delivery, Limits, Outgoing, QueueInfo};

use crate::{DirectAccess, Error, Result, Store};

/// How to receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receive {
    /// Most messages to take, up to [`Limits::batch_entries`].
    pub max: usize,
    /// How long to wait if there are none, up to 20 s.
    pub wait: Duration,
    /// How long to hide them.
    pub visibility: Duration,
}

/// A change to how long a received message stays hidden.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hide {
    /// From the receive.
    pub receipt: String,
    /// Counted from now. Zero shows it at once.
    pub duration: Duration,
}

/// One result for each entry of a batch, in order.
pub type Entries = Vec<Result<()>>;

/// A service that holds queues. Each method is one request, within [`Broker::limits`];
/// [`Bulk`](crate::Bulk) takes any number of entries.
///
/// `queue` is a [`QueueInfo::id`], or anything else that the service knows a queue by.
#[async_trait]
pub trait Broker: Send + Sync {
    /// What one request can hold.
    fn limits(&self) -> Limits;

    /// A name for the queue with this [`QueueInfo::id`] that no queue of another service has.
    fn address(&self, id: &str) -> String {
        id.to_owned()
    }

    /// Whether an entry of a send can fail, through no fault of its own, while a later one succeeds.
    fn sends_can_partly_fail(&self) -> bool {
        true
    }

    /// Access to its messages without receiving them, if it offers that.
    fn direct_access(&self) -> Option<Arc<dyn DirectAccess>> {
        None
    }

    /// The store in which its consumers keep their state, if it has one of its own.
    fn own_store(&self) -> Option<Arc<dyn Store>> {
        None
    }

    /// Reads a queue's settings and depth.
    async fn describe(&self, queue: &str) -> Result<QueueInfo>;

    /// The queues that have `queue` as their dead-letter queue. Not every service can say.
    async fn sources(&self, queue: &str) -> Result<Vec<String>> {
        Err(Error::Invalid(format!("the sources of {queue} cannot be listed")))
    }

    /// Takes messages. Finding none does not prove the queue empty.
    async fn receive(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>>;

    /// Sends messages, in order. An entry is `Ok` only if the service confirmed it.
    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries>;

    /// Changes how long messages stay hidden.
    async fn hide(&self, queue: &str, changes: &[&Hide]) -> Result<Entries>;

    /// Deletes messages by their receipts.
    async fn delete(&self, queue: &str, receipts: &[&String]) -> Result<Entries>;
}
