//! A delivery with Backstop's context taken out.

use std::sync::Arc;

use crate::{Content, Context, Delivery, Timestamp};

/// A message as handlers, policies and operators see it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// This receive of it, with the attributes as the producer set them.
    pub delivery: Delivery,
    /// The queue it was received from.
    pub queue: Arc<str>,
    /// What it carried about its past.
    pub context: Option<Box<Context>>,
}

impl Message {
    /// Opens a delivery from `queue`.
    pub fn open(queue: impl Into<Arc<str>>, mut delivery: Delivery) -> Self {
        let context = Context::take_from(&mut delivery.content).map(Box::new);
        Self { delivery, queue: queue.into(), context }
    }

    /// Its first id, which stays the same across Backstop's copies and redrives.
    pub fn id(&self) -> &str {
        self.context.as_ref().map_or(&self.delivery.id, |context| &context.id)
    }

    /// What the producer put in it.
    pub fn content(&self) -> &Content {
        &self.delivery.content
    }

    /// Its body.
    pub fn body(&self) -> &str {
        &self.delivery.content.body
    }

    /// When the producer sent it.
    pub fn first_sent_at(&self) -> Timestamp {
        self.context.as_ref().and_then(|context| context.sent_at).unwrap_or(self.delivery.sent_at)
    }
}
