//! Messages as a queue delivers them and as we send them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A message's attributes, by name.
pub type Attributes = BTreeMap<String, Attribute>;

/// One message attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    /// `String`, `Number` or `Binary`, with an optional `.label`.
    #[serde(rename = "type")]
    pub data_type: String,
    /// Its value.
    #[serde(flatten)]
    pub value: AttributeValue,
}

/// The value of an attribute. Numbers are text, as they are in SQS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttributeValue {
    /// Of a `String` or `Number` attribute.
    Text(String),
    /// Of a `Binary` attribute. Base64 in JSON.
    Binary(#[serde(with = "as_base64")] Vec<u8>),
}

impl Attribute {
    /// A `String` attribute.
    pub fn text(value: impl Into<String>) -> Self {
        Self { data_type: "String".into(), value: AttributeValue::Text(value.into()) }
    }

    /// A `Binary` attribute.
    pub fn binary(value: impl Into<Vec<u8>>) -> Self {
        Self { data_type: "Binary".into(), value: AttributeValue::Binary(value.into()) }
    }

    /// An attribute as SQS spells it: the type says which of the two values counts.
    pub fn from_parts(data_type: String, text: Option<String>, binary: Option<Vec<u8>>) -> Self {
        let value = match data_type.starts_with("Binary") {
            true => AttributeValue::Binary(binary.unwrap_or_default()),
            false => AttributeValue::Text(text.unwrap_or_default()),
        };
        Self { data_type, value }
    }

    /// The value, unless it is binary.
    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            AttributeValue::Text(text) => Some(text),
            AttributeValue::Binary(_) => None,
        }
    }

    /// The value's bytes, whichever kind it is.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.value {
            AttributeValue::Text(text) => text.as_bytes(),
            AttributeValue::Binary(bytes) => bytes,
        }
    }

    /// What it adds to the size of a message, under this name.
    pub(crate) fn size(&self, name: &str) -> usize {
        name.len() + self.data_type.len() + self.as_bytes().len()
    }
}

/// What a producer put in a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// The body.
    pub body: String,
    /// The attributes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: Attributes,
    /// The ordering key on a FIFO queue; the tenant on a fair queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The X-Ray trace header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

impl Content {
    /// Just a body.
    pub fn new(body: impl Into<String>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// The bytes that count toward a queue's size limit.
    pub fn size(&self) -> usize {
        let attributes = self.attributes.iter().map(|(name, attribute)| attribute.size(name));
        self.body.len() + attributes.sum::<usize>()
    }
}

/// A message to send.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outgoing {
    /// What it holds.
    pub content: Content,
    /// A FIFO queue drops a repeat of this id for five minutes. Other queues refuse one.
    pub deduplication_id: Option<String>,
    /// How long it starts out hidden. FIFO queues refuse a delay.
    pub delay: Duration,
}

impl From<Content> for Outgoing {
    fn from(content: Content) -> Self {
        Self { content, ..Self::default() }
    }
}

/// One receive of a message, exactly as the queue gave it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// The queue's id for the message.
    pub id: String,
    /// Names this receive when deleting or hiding the message.
    pub receipt: String,
    /// What it holds, with Backstop's context attribute if it has one.
    pub content: Content,
    /// When it was sent.
    pub sent_at: Timestamp,
    /// When it was first received.
    pub first_received_at: Timestamp,
    /// Receives so far, from 1, including any on the queue that moved it here.
    pub receive_count: u32,
    /// Its deduplication id, on a FIFO queue.
    pub deduplication_id: Option<String>,
    /// Its sequence number, on a FIFO queue.
    pub sequence: Option<String>,
    /// The queue that moved it here by its own redrive policy.
    pub moved_from: Option<String>,
    /// Who sent it, if the queue says.
    pub sender: Option<String>,
    /// The MD5 of its body, if the queue says.
    pub body_md5: Option<String>,
}

mod as_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
