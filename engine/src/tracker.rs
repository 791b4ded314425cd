//! What one instance remembers about one queue, from batch to batch.

use std::sync::Arc;

use crate::guard::Guard;
use crate::pace::Pace;
use crate::seen::Memory;
use crate::{Exchange, Incident, News, Outage, QueueInfo, Settings, Signal, Timestamp};

/// One instance's memory of one queue: the outage guard, and the messages it has put back.
///
/// Losing it loses no message. Attempts are then worked out from receive counts alone.
#[derive(Debug)]
pub struct Tracker {
    pub(crate) guard: Guard,
    pub(crate) pace: Pace,
    /// None until the queue has first been asked.
    description: Option<Result<Arc<QueueInfo>, String>>,
    /// The queue refused every one of the latest hides.
    pub(crate) hides_refused: bool,
    /// The handler has told one message's failure from its neighbours'.
    pub(crate) handler_lists_failures: bool,
    pub(crate) memory: Memory,
}

impl Tracker {
    /// A tracker that has seen nothing.
    pub fn new(settings: &Settings) -> Self {
        Self {
            guard: Guard::new(settings.guard.clone()),
            pace: Pace::default(),
            description: None,
            hides_refused: false,
            handler_lists_failures: false,
            memory: Memory::new(),
        }
    }

    /// Takes in the queue's settings, or why they could not be read.
    pub fn described(&mut self, description: Result<Arc<QueueInfo>, String>) {
        self.description = Some(description);
    }

    /// The outage, while the breaker is holding messages.
    ///
    /// It holds none where they cannot be hidden, since that would only waste their receives.
    pub fn outage(&self) -> Option<Outage> {
        self.guard.outage().filter(|_| !self.hides_refused && self.why_undescribed().is_none())
    }

    /// Opens the breaker for an outage that another instance found, with a probe due at once.
    pub fn assume_outage(&mut self, now: Timestamp) {
        self.guard.assume_outage(now);
    }

    /// Takes in a fresh reading of the dead-letter queue's depth, or None if it has none to give.
    pub fn saw_dead_letters(&mut self, depth: Option<u64>, now: Timestamp) {
        self.guard.saw_dead_letters(depth, now);
    }

    /// The causes that are hitting a large share of messages.
    pub fn incidents(&self) -> Vec<Incident> {
        self.guard.incidents()
    }

    /// What this instance has seen that the fleet's guard has not.
    pub fn take_news(&mut self) -> News {
        self.guard.take_news()
    }

    /// Takes in the fleet's guard, and keeps whatever news did not reach it.
    pub fn shared(&mut self, news: News, exchange: Exchange) {
        self.guard.shared(news, exchange);
    }

    /// What has changed in the guard since the last call.
    pub fn take_signals(&mut self) -> Vec<Signal> {
        self.guard.take_signals()
    }

    pub(crate) fn queue(&self) -> Option<&Arc<QueueInfo>> {
        self.description.as_ref()?.as_ref().ok()
    }

    pub(crate) fn why_undescribed(&self) -> Option<&str> {
        self.description.as_ref()?.as_ref().err().map(String::as_str)
    }
}
