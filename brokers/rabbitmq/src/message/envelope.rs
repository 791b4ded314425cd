//! The header that carries what AMQP has no place for, and what RabbitMQ would act on if it were
//! sent again as it came. This is a stored format.

use std::collections::BTreeMap;

use backstop_engine::{Attributes, Body, Timestamp};
use lapin::types::{AMQPValue, FieldTable};
use serde::{Deserialize, Serialize};

use super::values::text_in;

pub(super) const ENVELOPE_HEADER: &str = "backstop.envelope";
const VERSION: u32 = 1;

/// What Backstop notes about one send. Read from a queue, it is untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stamp {
    /// The queue that it was meant for. Some frameworks copy headers to other messages, which this tells apart.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) to: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sent_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) first_received_at: Option<Timestamp>,
    /// It is not given out before this.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) due: Option<Timestamp>,
    /// When the dead letter that it replaces would have expired. Its `expiration` is then Backstop's own.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) expires_at: Option<Timestamp>,
    /// Deliveries of the messages that it replaces, which were never acknowledged.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) returns: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Envelope {
    v: u32,
    #[serde(flatten)]
    pub(super) stamp: Stamp,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) properties: Attributes,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) headers: Attributes,
    /// The types of attributes that went as plain text or bytes.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) types: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) trace: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) key: Option<Body>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) null_body: bool,
}

impl Envelope {
    /// None for a header of our name that this release cannot read, which then counts as the producer's own.
    pub(super) fn read(headers: &FieldTable) -> Option<Self> {
        serde_json::from_str(text_in(headers, ENVELOPE_HEADER)?).ok().filter(|envelope: &Self| envelope.v == VERSION)
    }

    pub(super) fn write(mut self, headers: &mut FieldTable) {
        self.v = VERSION;
        let json = serde_json::to_string(&self).expect("names are strings");
        headers.insert(ENVELOPE_HEADER.into(), AMQPValue::LongString(json.into()));
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
