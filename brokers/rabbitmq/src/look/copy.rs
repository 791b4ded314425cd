//! The copy that takes a dead letter's place after a look. It expires when the letter would have.

use std::time::Duration;

use backstop_driver::Result;
use backstop_engine::{Message, Timestamp};
use lapin::BasicProperties;

use crate::foreign::Notice;
use crate::message::{Incoming, properties_for_return};
use crate::publish::Publication;
use crate::topology::{QueueSettings, short};

/// Headers date a letter to the second, and its copy must not expire early.
const DATING_ERROR: Duration = Duration::from_secs(1);

pub(super) struct Copy {
    pub(super) body: Vec<u8>,
    properties: Result<BasicProperties>,
    expires_at: Option<Timestamp>,
}

impl Copy {
    pub(super) fn of(
        raw: lapin::message::Delivery,
        letter: &Message,
        settings: &QueueSettings,
        frame_bytes: usize,
        now: Timestamp,
    ) -> Self {
        // A letter that is still here after its time was wrongly dated.
        let expires_at = expiry_of(&raw.properties, &letter.queue, settings, now).filter(|at| *at > now);
        let properties = properties_for_return(&raw.properties, &letter.content().properties, expires_at, frame_bytes);
        Self { body: raw.data, properties, expires_at }
    }

    pub(super) fn publication(&self, queue: &str, now: Timestamp) -> Result<Publication<'_>> {
        let mut properties = self.properties.clone()?;
        if let Some(expires_at) = self.expires_at {
            properties = properties.with_expiration(expires_at.since(now).as_millis().to_string().into());
        }
        Ok(Publication { exchange: "".into(), routing_key: short(queue)?, body: &self.body, properties })
    }
}

/// A letter that does not say when it reached `queue` is taken to have just come.
fn expiry_of(properties: &BasicProperties, queue: &str, settings: &QueueSettings, now: Timestamp) -> Option<Timestamp> {
    let own_life = properties.expiration().as_ref().and_then(|millis| millis.as_str().parse().ok());
    let queues_life = settings.limit("message-ttl").and_then(|millis| u64::try_from(millis).ok());
    let life = Duration::from_millis(own_life.into_iter().chain(queues_life).min()?);

    let stamp = Incoming::new(Vec::new(), properties).stamp;
    // RabbitMQ takes the expiration off a letter that it moves to another queue.
    if own_life.is_some() && stamp.expires_at.is_some() {
        return stamp.expires_at;
    }
    let failed_at = properties.headers().as_ref().and_then(|headers| Notice::read(headers, queue)?.at);
    let parked_at = stamp.sent_at.filter(|_| stamp.to == queue || stamp.to.is_empty());
    Some(failed_at.max(parked_at).map_or(now, |at| now.min(at + DATING_ERROR)) + life)
}
