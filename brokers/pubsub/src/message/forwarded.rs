//! What Google writes on a message that it forwards to a dead-letter topic.

use std::collections::BTreeMap;

use backstop_engine::Timestamp;

use crate::name::Name;

/// How the names of those attributes start.
pub(super) const PREFIX: &str = "CloudPubSubDeadLetterSource";
/// How many it adds.
pub(super) const ATTRIBUTES: usize = 4;

pub(super) struct Forwarded {
    pub(super) source: Name,
    pub(super) deliveries: u32,
    pub(super) published_at: Option<Timestamp>,
}

impl Forwarded {
    /// Takes Google's attributes out, so that a replay is the message that was first published.
    pub(super) fn take_from(attributes: &mut BTreeMap<String, String>) -> Option<Self> {
        let value = |ending: &str| attributes.get(&format!("{PREFIX}{ending}"));
        let source = Name::new(value("SubscriptionProject")?, value("Subscription")?)?;
        let mut take = |ending: &str| attributes.remove(&format!("{PREFIX}{ending}"));
        take("SubscriptionProject");
        take("Subscription");
        Some(Self {
            source,
            deliveries: take("DeliveryCount").and_then(|count| count.parse().ok()).unwrap_or(0),
            published_at: take("TopicPublishTime").and_then(|time| serde_json::from_value(time.into()).ok()),
        })
    }
}
