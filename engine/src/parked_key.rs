//! The messages of one FIFO group that wait in the dead-letter queue under `park-key`.

use serde::{Deserialize, Serialize};

/// Enough to fill about half of a DynamoDB item.
const MOST_WAITING: usize = 5000;
/// Handled ids kept, so that a batch which is delivered again is not taken for new messages.
const MOST_HANDLED: usize = 100;

/// The first ids of a parked group's messages, in the order they must be handled.
/// This is a stored format, versioned by the state store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParkedKey {
    waiting: Vec<String>,
    handled: Vec<String>,
}

impl ParkedKey {
    /// The messages that wait, in order. With none, the key is free.
    pub fn waiting(&self) -> &[String] {
        &self.waiting
    }

    /// The message that `id` has to wait for.
    pub(crate) fn blocker_of(&self, id: &str) -> Option<&str> {
        let first = self.waiting.first()?;
        (first != id && !self.handled.iter().any(|handled| handled == id)).then_some(first)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.waiting.len() >= MOST_WAITING
    }

    pub(crate) fn park(&mut self, id: &str) {
        self.handled.retain(|handled| handled != id);
        if !self.is_full() && !self.waiting.iter().any(|waiting| waiting == id) {
            self.waiting.push(id.to_owned());
        }
    }

    /// Returns whether `id` was the one waited for.
    pub(crate) fn finish(&mut self, id: &str) -> bool {
        if self.waiting.first().is_none_or(|first| first != id) {
            return false;
        }
        self.handled.push(self.waiting.remove(0));
        self.handled.drain(..self.handled.len().saturating_sub(MOST_HANDLED));
        true
    }
}
