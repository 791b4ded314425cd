//! Keeps a backlog from its source's time to live and length limit, while the worker cannot handle it.
//!
//! A worker that rests moves whatever reaches the source into a queue of Backstop's, which has neither. Every
//! worker consumes both. The moving goes on until the shelter is empty, so new messages do not expire behind it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use backstop_driver::{Error, Result};
use lapin::message::Delivery;

use crate::topology::names::shelter_of;
use crate::topology::{QueueSettings, Topology};

pub(super) struct Shelter {
    pub(super) queue: String,
    is_resting: Arc<AtomicBool>,
    source_may_lose: AtomicBool,
    has_backlog: AtomicBool,
    /// Whether a message has come from it since it was last counted.
    has_given: AtomicBool,
}

impl Shelter {
    /// None if this user may not make it.
    pub(super) async fn open(
        topology: &Topology,
        source: &str,
        settings: &QueueSettings,
        is_resting: Arc<AtomicBool>,
    ) -> Result<Option<Self>> {
        let queue = shelter_of(source);
        match topology.make_lasting(source, &queue).await {
            Ok(()) => Ok(Some(Self {
                queue,
                is_resting,
                source_may_lose: settings.may_lose_backlog().into(),
                has_backlog: false.into(),
                has_given: false.into(),
            })),
            Err(error @ Error::Unavailable(_)) => Err(error),
            Err(problem) => {
                tracing::warn!(event = "setup_failed", queue, %problem, "in an outage the backlog will stay on its queue");
                Ok(None)
            }
        }
    }

    /// Whether the source's messages are to be moved here.
    pub(super) fn is_in_use(&self) -> bool {
        self.source_may_lose.load(Relaxed) && (self.is_resting.load(Relaxed) || self.has_backlog.load(Relaxed))
    }

    /// Learns from a message that was delivered from the queue `from`.
    pub(super) fn saw(&self, message: &Delivery, from: &str) {
        if from == self.queue {
            self.has_given.store(true, Relaxed);
        } else if message.properties.expiration().is_some() {
            self.source_may_lose.store(true, Relaxed);
        }
    }

    /// Finds out whether it has a backlog. On healthy traffic that takes no call.
    pub(super) async fn review(&self, topology: &Topology) {
        if (self.has_given.swap(false, Relaxed) || self.is_in_use())
            && let Ok(count) = topology.count(&self.queue).await
        {
            self.has_backlog.store(count.ready > 0, Relaxed);
        }
    }
}
