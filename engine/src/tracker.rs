//! What one instance remembers about one queue, from batch to batch.

use std::collections::HashMap;

use crate::guard::Guard;
use crate::{Outage, Settings, Signal, Timestamp};

/// Messages remembered in each of two generations.
const GENERATION: usize = 20_000;

/// What this instance has itself seen of a message's receives.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seen {
    /// Handler calls that failed, quick retries among them.
    pub(crate) failed_calls: u32,
    /// Receives that ended in a failure.
    pub(crate) failed_receives: u32,
    /// Receives on which the handler was not blamed.
    pub(crate) idle_receives: u32,
    pub(crate) first_failure_at: Option<Timestamp>,
    pub(crate) last_failure_at: Option<Timestamp>,
}

/// One instance's memory of one queue: the outage guard, and the messages it has put back.
///
/// Losing it loses no message. Attempts are then worked out from receive counts alone.
#[derive(Debug)]
pub struct Tracker {
    pub(crate) guard: Guard,
    newer: HashMap<String, Seen>,
    older: HashMap<String, Seen>,
}

impl Tracker {
    /// A tracker that has seen nothing.
    pub fn new(settings: &Settings) -> Self {
        Self { guard: Guard::new(settings.guard.clone()), newer: HashMap::new(), older: HashMap::new() }
    }

    /// The outage, while the breaker is open.
    pub fn outage(&self) -> Option<Outage> {
        self.guard.outage()
    }

    /// Opens the breaker for an outage that another instance found, with a probe due at once.
    pub fn assume_outage(&mut self, now: Timestamp) {
        self.guard.assume_outage(now);
    }

    /// What has changed in the guard since the last call.
    pub fn take_signals(&mut self) -> Vec<Signal> {
        self.guard.take_signals()
    }

    pub(crate) fn recall(&mut self, id: &str) -> Seen {
        self.newer.remove(id).or_else(|| self.older.remove(id)).unwrap_or_default()
    }

    pub(crate) fn remember(&mut self, id: &str, seen: Seen) {
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(id.to_owned(), seen);
    }
}
