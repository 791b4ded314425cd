//! All the queues, and what passes between them.

use std::collections::BTreeMap;
use std::time::Duration;

use backstop_driver::{Error, Result};
use backstop_engine::{Delivery, Outgoing, Timestamp};

use super::queue::Queue;
use super::shelf::Key;
use super::spec::name_of;

#[derive(Default)]
pub(super) struct Account {
    pub(super) queues: BTreeMap<String, Queue>,
    pub(super) now: Timestamp,
    serial: u64,
}

impl Account {
    /// A queue by its name, ARN or URL, brought up to the present.
    pub(super) fn queue(&mut self, queue: &str) -> Result<&mut Queue> {
        let missing = || Error::NotFound(format!("AWS.SimpleQueueService.NonExistentQueue: {queue} does not exist"));
        let found = self.queues.get_mut(name_of(queue)).ok_or_else(missing)?;
        found.catch_up(self.now);
        Ok(found)
    }

    pub(super) fn send(&mut self, queue: &str, message: Outgoing) -> Result<String> {
        let key = self.next_key();
        self.queue(queue)?.send(message, key)
    }

    /// `visibility` defaults to the queue's own.
    pub(super) fn receive(&mut self, queue: &str, max: usize, visibility: Option<Duration>) -> Result<Vec<Delivery>> {
        let now = self.now;
        let source = self.queue(queue)?;
        let received = source.receive(max, visibility.unwrap_or(source.spec.visibility), now)?;
        if !received.spent.is_empty()
            && let Some(policy) = source.spec.redrive.clone()
        {
            let source = source.spec.arn().into();
            for (old, item) in received.spent {
                let fresh = self.next_key();
                self.queue(&policy.target)?.adopt(item, old, fresh, &source);
            }
        }
        Ok(received.deliveries)
    }

    fn next_key(&mut self) -> Key {
        self.serial += 1;
        Key { sent_at: self.now, serial: self.serial }
    }
}
