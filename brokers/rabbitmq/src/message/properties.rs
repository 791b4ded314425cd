//! AMQP's basic properties as attributes. The delivery mode is left out, since every copy is persistent.

use backstop_engine::{Attribute, Attributes};
use lapin::BasicProperties;
use lapin::types::{ShortString, is_sendable_short_string};

use super::values::labelled;

pub(crate) const EXCHANGE: &str = "exchange";
pub(crate) const ROUTING_KEY: &str = "routing_key";
pub(crate) const MESSAGE_ID: &str = "message_id";
pub(super) const EXPIRATION: &str = "expiration";
const PERSISTENT: u8 = 2;

pub(super) fn read(properties: &BasicProperties) -> Attributes {
    let text = |value: &Option<ShortString>| value.as_ref().map(|text| Attribute::text(text.as_str()));
    let all = [
        ("app_id", text(properties.app_id())),
        ("cluster_id", text(properties.cluster_id())),
        ("content_encoding", text(properties.content_encoding())),
        ("content_type", text(properties.content_type())),
        ("correlation_id", text(properties.correlation_id())),
        (EXPIRATION, text(properties.expiration())),
        (MESSAGE_ID, text(properties.message_id())),
        ("priority", properties.priority().map(|priority| labelled("Number", priority))),
        ("reply_to", text(properties.reply_to())),
        ("timestamp", properties.timestamp().map(|seconds| labelled("Number", seconds))),
        ("type", text(properties.kind())),
        ("user_id", text(properties.user_id())),
    ];
    all.into_iter().filter_map(|(name, value)| value.map(|value| (name.to_owned(), value))).collect()
}

/// Returns those that can be sent, and the rest. An `expiration` would delete the copy, and someone
/// else's `user_id` would be refused, so both are among the rest.
pub(super) fn write(attributes: &Attributes) -> (BasicProperties, Attributes) {
    let (mut properties, mut rest) = (BasicProperties::default().with_delivery_mode(PERSISTENT), Attributes::new());
    for (name, attribute) in attributes {
        match with(properties.clone(), name, attribute) {
            Some(more) => properties = more,
            None => rest.insert(name.clone(), attribute.clone()),
        }
    }
    (properties, rest)
}

fn with(properties: BasicProperties, name: &str, attribute: &Attribute) -> Option<BasicProperties> {
    let text = attribute.as_text().filter(|text| is_sendable_short_string(text))?;
    Some(match name {
        "app_id" => properties.with_app_id(text.into()),
        "cluster_id" => properties.with_cluster_id(text.into()),
        "content_encoding" => properties.with_content_encoding(text.into()),
        "content_type" => properties.with_content_type(text.into()),
        "correlation_id" => properties.with_correlation_id(text.into()),
        MESSAGE_ID => properties.with_message_id(text.into()),
        "priority" => properties.with_priority(text.parse().ok()?),
        "reply_to" => properties.with_reply_to(text.into()),
        "timestamp" => properties.with_timestamp(text.parse().ok()?),
        "type" => properties.with_type(text.into()),
        _ => return None,
    })
}
