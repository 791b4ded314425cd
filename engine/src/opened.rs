//! A delivery with Backstop's context taken out.

use std::sync::Arc;

use crate::{Content, Context, Delivery, LogPosition, Reason, State, Timestamp};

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

    /// Its body as text. [`content`](Self::content) has the exact bytes of one that is not UTF-8, or is null.
    pub fn body(&self) -> &str {
        self.delivery.content.body.lossy()
    }

    /// How often it has been replayed. A trip from which it came back unrun, behind its key, does not count.
    pub fn redrives(&self) -> u32 {
        let Some(context) = &self.context else { return 0 };
        let came_back_unrun =
            context.state == State::Dead && context.reason == Some(Reason::Follows) && context.run.is_some();
        context.redrives.saturating_sub(came_back_unrun.into())
    }

    /// Where the producer put it, if the source is a log.
    pub fn first_position(&self) -> Option<&LogPosition> {
        self.context.as_ref().and_then(|context| context.position.as_ref()).or(self.delivery.position.as_ref())
    }

    /// When the producer sent it.
    pub fn first_sent_at(&self) -> Timestamp {
        self.context.as_ref().and_then(|context| context.sent_at).unwrap_or(self.delivery.sent_at)
    }
}
