//! Deliveries as Lambda hands them to a function.

use backstop_engine::{AttributeValue, Delivery};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::{Map, Value, json};

use crate::commands::REGION;

/// The event for a batch from the queue with this ARN.
pub fn sqs_event(arn: &str, deliveries: &[Delivery]) -> Value {
    json!({ "Records": deliveries.iter().map(|delivery| record(arn, delivery)).collect::<Value>() })
}

fn record(arn: &str, delivery: &Delivery) -> Value {
    let attributes = delivery.content.attributes.iter().map(|(name, attribute)| {
        let mut entry = json!({ "stringListValues": [], "binaryListValues": [], "dataType": attribute.data_type });
        match &attribute.value {
            AttributeValue::Null => {}
            AttributeValue::Text(text) => entry["stringValue"] = text.as_str().into(),
            AttributeValue::Binary(bytes) => entry["binaryValue"] = BASE64_STANDARD.encode(bytes).into(),
        }
        (name.clone(), entry)
    });
    json!({
        "messageId": delivery.id,
        "receiptHandle": delivery.receipt,
        "body": delivery.content.body,
        "attributes": system_attributes(delivery),
        "messageAttributes": attributes.collect::<Map<_, _>>(),
        "md5OfBody": md5_hex(&delivery.content.body),
        "eventSource": "aws:sqs",
        "eventSourceARN": arn,
        "awsRegion": REGION,
    })
}

pub(crate) fn system_attributes(delivery: &Delivery) -> Map<String, Value> {
    let attributes = [
        ("ApproximateReceiveCount", Some(delivery.receive_count.to_string())),
        ("SentTimestamp", Some(delivery.sent_at.as_millis().to_string())),
        ("SenderId", Some("AIDAEXAMPLEPRODUCER00".into())),
        ("ApproximateFirstReceiveTimestamp", Some(delivery.first_received_at.as_millis().to_string())),
        ("MessageGroupId", delivery.content.group.clone()),
        ("MessageDeduplicationId", delivery.deduplication_id.clone()),
        ("SequenceNumber", delivery.sequence.clone()),
        ("AWSTraceHeader", delivery.content.trace.clone()),
        ("DeadLetterQueueSourceArn", delivery.moved_from.clone()),
    ];
    attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
}

pub(crate) fn md5_hex(text: &str) -> String {
    hex::encode(Md5::digest(text))
}
