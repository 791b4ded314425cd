//! Reads Lambda's event in one pass.

use std::borrow::Cow;
use std::collections::BTreeMap;

use backstop_engine::{Arrival, Attribute, Delivery, Timestamp};
use backstop_sqs::SystemAttributes;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::error::Category;

use super::{CheckRequest, InvokeError};

/// An event that Backstop serves.
#[derive(Clone, Debug)]
pub enum Event {
    /// SQS records, split wherever the queue changes. Lambda itself never mixes queues.
    Batches(Vec<Arrival>),
    /// `{"backstop": "probe"}`, which a schedule sends to resume a paused mapping.
    Probe,
    /// `{"backstop": "check"}`, which asks what the function can reach.
    Check(CheckRequest),
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(rename = "Records", borrow)]
    records: Option<Vec<Record<'a>>>,
    #[serde(borrow)]
    backstop: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    message_id: Option<String>,
    receipt_handle: Option<String>,
    body: Option<String>,
    md5_of_body: Option<String>,
    #[serde(borrow)]
    attributes: Option<SystemAttributes<'a>>,
    message_attributes: Option<BTreeMap<String, RecordAttribute>>,
    #[serde(borrow, alias = "EventSource")]
    event_source: Option<Text<'a>>,
    #[serde(borrow, rename = "eventSourceARN")]
    queue: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordAttribute {
    data_type: Option<String>,
    string_value: Option<String>,
    binary_value: Option<String>,
}

/// serde borrows a `Cow` only where it is a field by itself.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Event {
    /// Reads an invocation's payload. `now` stands in for timestamps that it lacks.
    pub fn parse(payload: &[u8], now: Timestamp) -> Result<Self, InvokeError> {
        let not_sqs = |why: String| InvokeError::NotSqs(why);
        // Checking the whole once is quicker than checking each string.
        let text = str::from_utf8(payload).map_err(|_| not_sqs("it is not UTF-8 text".into()))?;
        let text = text.trim_start_matches('\u{FEFF}');
        // serde's own wording would quote the event.
        let payload: Payload<'_> = serde_json::from_str(text).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            not_sqs(match error.classify() {
                Category::Data => {
                    format!("the value at {place} has the wrong type (Records is a list, and a body is a string)")
                }
                _ => format!("it stops being JSON at {place}"),
            })
        })?;
        let records = match payload {
            Payload { records: Some(records), .. } => records,
            Payload { backstop: Some(Text(word)), .. } if let Some(own) = Self::own(&word, text) => return Ok(own),
            _ => return Err(not_sqs("it has no Records".into())),
        };

        let mut batches: Vec<Arrival> = Vec::with_capacity(1);
        let count = records.len();
        for (place, mut record) in records.into_iter().enumerate() {
            if let Some(Text(source)) = record.event_source.as_ref().filter(|source| source.0 != "aws:sqs") {
                return Err(not_sqs(format!("record {} comes from {source:.64}", place + 1)));
            }
            let queue = record.queue.take().map_or(Cow::Borrowed(""), |queue| queue.0);
            let delivery =
                record.delivery(now).ok_or_else(|| not_sqs(format!("record {} has no messageId", place + 1)))?;
            if batches.last().is_none_or(|batch| *batch.queue != *queue) {
                let deliveries = Vec::with_capacity(if batches.is_empty() { count } else { 1 });
                batches.push(Arrival { fifo: queue.ends_with(".fifo"), queue: queue.into(), deliveries });
            }
            if let Some(batch) = batches.last_mut() {
                // A group alone does not mean FIFO: fair queues have groups too.
                batch.fifo |= delivery.sequence.is_some() || delivery.deduplication_id.is_some();
                batch.deliveries.push(delivery);
            }
        }
        Ok(Self::Batches(batches))
    }

    /// One of Backstop's own events. However its other fields are written, it never reaches a handler.
    fn own(word: &str, text: &str) -> Option<Self> {
        let fields: serde_json::Value = serde_json::from_str(text).ok()?;
        let field = |name: &str| fields[name].as_str().map(str::to_owned);
        let check = || Self::Check(CheckRequest { queue: field("queue"), function: field("function") });
        match word.trim().to_lowercase().as_str() {
            "check" => Some(check()),
            // Every release keeps a probe from the handler, so this form suits a function of unknown release.
            "probe" if fields["only"] == "check" => Some(check()),
            "probe" => Some(Self::Probe),
            _ => None,
        }
    }
}

impl Record<'_> {
    fn delivery(self, now: Timestamp) -> Option<Delivery> {
        let id = self.message_id.filter(|id| !id.is_empty())?;
        let attributes =
            self.message_attributes.into_iter().flatten().map(|(name, attribute)| (name, attribute.into()));
        let (receipt, body) = (self.receipt_handle.unwrap_or_default(), self.body.unwrap_or_default());
        let delivery = self.attributes.unwrap_or_default().delivery(id, receipt, body, attributes.collect(), now);
        Some(Delivery { body_md5: self.md5_of_body, ..delivery })
    }
}

impl From<RecordAttribute> for Attribute {
    fn from(attribute: RecordAttribute) -> Self {
        let RecordAttribute { data_type, string_value, binary_value } = attribute;
        let only_binary = string_value.is_none() && binary_value.is_some();
        let data_type = data_type.unwrap_or_else(|| if only_binary { "Binary" } else { "String" }.into());
        let bytes =
            binary_value.map(|encoded| BASE64_STANDARD.decode(&encoded).unwrap_or_else(|_| encoded.into_bytes()));
        Self::from_parts(data_type, string_value, bytes)
    }
}
