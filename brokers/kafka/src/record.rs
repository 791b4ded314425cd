//! Records as Backstop's messages, and back. Keys, values and headers keep their exact bytes, nulls included.

use std::fmt::Write;
use std::sync::Arc;

use backstop_engine::{Attribute, AttributeValue, Body, Content, Delivery, LogPosition, Timestamp};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::FutureRecord;

use crate::headers;
use crate::topics::stable_hash;

/// Starts the group of a key that is not short, printable text.
const HEX: &str = "hex:";
/// A group goes into logs, variables and HTTP headers.
const LONGEST_GROUP: usize = 200;
const SHOWN_BYTES: usize = 64;

/// A record as a delivery with no receipt. Its id is `TOPIC:PARTITION:OFFSET`.
pub(crate) fn delivery(record: &BorrowedMessage<'_>) -> Delivery {
    delivery_from(record.topic().into(), record)
}

/// [`delivery`], for a caller that has the topic's name at hand.
pub(crate) fn delivery_from(topic: Arc<str>, record: &BorrowedMessage<'_>) -> Delivery {
    let (partition, offset) = (record.partition(), record.offset());
    let mut id = String::with_capacity(topic.len() + 24);
    write!(id, "{topic}:{partition}:{offset}").ok();
    let mut content = Content {
        body: record.payload().map(<[u8]>::to_vec).into(),
        key: record.key().map(|key| key.to_vec().into()),
        ..Content::default()
    };
    content.group = content.key.as_ref().map(group_of);
    headers::read(record, |name, value| content.attributes.push(name, attribute(value)));
    let stamp = record.timestamp().to_millis().and_then(|millis| u64::try_from(millis).ok());
    Delivery {
        id,
        content,
        sent_at: stamp.map_or_else(|| backstop_driver::Clock::default().now(), Timestamp::from_millis),
        receive_count: 1,
        position: Some(LogPosition { topic, partition, offset }),
        ..Delivery::default()
    }
}

/// The record that carries `content`. It is stamped when it is sent, so its retention starts afresh.
/// Content with a group and no key, as from `backstop send --group`, has the group as its key.
pub(crate) fn record<'a>(topic: &'a str, content: &'a Content) -> FutureRecord<'a, [u8], [u8]> {
    let value = |attribute: &'a Attribute| (attribute.value != AttributeValue::Null).then(|| attribute.as_bytes());
    let headers = content.attributes.iter().map(|(name, attribute)| (name.as_str(), value(attribute)));
    FutureRecord {
        key: match &content.key {
            Some(key) => bytes(key),
            None => content.group.as_deref().map(str::as_bytes),
        },
        payload: bytes(&content.body),
        headers: Some(headers::write(headers)),
        ..FutureRecord::to(topic)
    }
}

fn bytes(body: &Body) -> Option<&[u8]> {
    (!body.is_null()).then(|| body.as_bytes())
}

fn attribute(value: Option<&[u8]>) -> Attribute {
    match value {
        Some(bytes) => str::from_utf8(bytes).map_or_else(|_| Attribute::binary(bytes), Attribute::text),
        None => Attribute { data_type: "Binary".into(), value: AttributeValue::Null },
    }
}

fn group_of(key: &Body) -> String {
    let is_plain = |text: &&str| {
        (1..=LONGEST_GROUP).contains(&text.len()) && !text.starts_with(HEX) && !text.contains(char::is_control)
    };
    match (key.as_text().filter(is_plain), key.as_bytes()) {
        (Some(text), _) => text.to_owned(),
        (None, bytes) if bytes.len() <= SHOWN_BYTES => format!("{HEX}{}", hex::encode(bytes)),
        (None, bytes) => format!("{HEX}{}-{:016x}", hex::encode(&bytes[..SHOWN_BYTES]), stable_hash(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_a_short_printable_group_of_its_own() {
        let long = |last: u8| [vec![b'k'; 5000], vec![last]].concat();
        let keys = [vec![], vec![0], b"hex:00".to_vec(), vec![0xFF], vec![0xFE], b"a\n".to_vec(), long(1), long(2)];
        let groups = keys.clone().map(|key| group_of(&key.into()));
        assert!(groups.iter().all(|group| group.len() <= LONGEST_GROUP && group.bytes().all(|b| b.is_ascii_graphic())));
        assert_eq!(std::collections::HashSet::from(groups).len(), keys.len());
        assert_eq!(group_of(&"customer 7".into()), "customer 7");
    }
}
