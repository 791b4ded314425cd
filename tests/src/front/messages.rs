//! SQS's operations on messages.

use std::collections::HashSet;
use std::time::Duration;

use backstop_driver::{Error, Hide, Receive, Result, Source};
use backstop_engine::{Attribute, AttributeValue, Content, Delivery, Outgoing};
use backstop_sim::Sqs;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::{explain, text, texts};
use crate::event::{md5_hex, system_attributes};

/// None if the operation is not about messages.
pub(super) async fn answer(sqs: &Sqs, operation: &str, input: &Value) -> Option<Result<Value>> {
    Some(match operation {
        "ReceiveMessage" => receive(sqs, input).await,
        "SendMessage" | "DeleteMessage" | "ChangeMessageVisibility" => {
            apply(sqs, operation, input, std::slice::from_ref(input)).await.and_then(|mut answers| answers.remove(0))
        }
        _ => batch(sqs, operation.strip_suffix("Batch")?, input).await,
    })
}

async fn batch(sqs: &Sqs, operation: &str, input: &Value) -> Result<Value> {
    let entries = input["Entries"].as_array().map_or(&[][..], Vec::as_slice);
    let mut ids = HashSet::new();
    for entry in entries {
        let id = text(entry, "Id")?;
        let refuse = |code| Err(Error::Invalid(format!("AWS.SimpleQueueService.{code}: the entry id {id:?}")));
        if !(1..=80).contains(&id.len()) || !id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) {
            return refuse("InvalidBatchEntryId");
        }
        if !ids.insert(id) {
            return refuse("BatchEntryIdsNotDistinct");
        }
    }
    let (mut successful, mut failed) = (Vec::new(), Vec::new());
    // Backward, since SQS promises no order and a client must go by the ids.
    for (entry, answer) in entries.iter().zip(apply(sqs, operation, input, entries).await?).rev() {
        match answer {
            Ok(mut answer) => {
                answer["Id"] = entry["Id"].clone();
                successful.push(answer);
            }
            Err(error) => {
                let (_, code, message) = explain(&error);
                let sender_fault = !matches!(error, Error::Unavailable(_));
                failed
                    .push(json!({ "Id": entry["Id"], "Code": code, "Message": message, "SenderFault": sender_fault }));
            }
        }
    }
    Ok(json!({ "Successful": successful, "Failed": failed }))
}

async fn apply(sqs: &Sqs, operation: &str, input: &Value, entries: &[Value]) -> Result<Vec<Result<Value>>> {
    let queue = text(input, "QueueUrl")?;
    let receipt = |entry| text(entry, "ReceiptHandle").map(str::to_owned);
    let answers = match operation {
        "SendMessage" => {
            let messages = entries.iter().map(outgoing).collect::<Result<Vec<_>>>()?;
            let ids = sqs.send_for_ids(queue, &messages.iter().collect::<Vec<_>>()).await?;
            let sent = |(id, message): (Result<String>, &Outgoing)| {
                Ok(json!({ "MessageId": id?, "MD5OfMessageBody": md5_hex(&message.content.body) }))
            };
            return Ok(ids.into_iter().zip(&messages).map(sent).collect());
        }
        "DeleteMessage" => {
            let receipts = entries.iter().map(receipt).collect::<Result<Vec<_>>>()?;
            sqs.delete(queue, &receipts.iter().collect::<Vec<_>>()).await?
        }
        _ => {
            let change = |entry| {
                Ok(Hide {
                    receipt: receipt(entry)?,
                    duration: seconds(entry, "VisibilityTimeout")?.unwrap_or_default(),
                })
            };
            let changes = entries.iter().map(change).collect::<Result<Vec<_>>>()?;
            sqs.hide(queue, &changes.iter().collect::<Vec<_>>()).await?
        }
    };
    Ok(answers.into_iter().map(|answer| answer.map(|()| json!({}))).collect())
}

fn seconds(input: &Value, name: &str) -> Result<Option<Duration>> {
    let read = |value: &Value| value.as_u64().ok_or_else(|| Error::Invalid(format!("{name} cannot be {value}")));
    Ok(input.get(name).map(read).transpose()?.map(Duration::from_secs))
}

fn outgoing(entry: &Value) -> Result<Outgoing> {
    let optional = |value: &Value| value.as_str().map(str::to_owned);
    let attribute = |(name, entry): (&String, &Value)| {
        let value = match entry["BinaryValue"].as_str() {
            Some(encoded) => AttributeValue::Binary(
                BASE64_STANDARD.decode(encoded).map_err(|error| Error::Invalid(error.to_string()))?,
            ),
            None => AttributeValue::Text(optional(&entry["StringValue"]).unwrap_or_default()),
        };
        Ok((name.clone(), Attribute { data_type: text(entry, "DataType")?.into(), value }))
    };
    let content = Content {
        body: text(entry, "MessageBody")?.into(),
        attributes: entry["MessageAttributes"]
            .as_object()
            .into_iter()
            .flatten()
            .map(attribute)
            .collect::<Result<_>>()?,
        group: optional(&entry["MessageGroupId"]),
        trace: optional(&entry["MessageSystemAttributes"]["AWSTraceHeader"]["StringValue"]),
        ..Content::default()
    };
    let delay = seconds(entry, "DelaySeconds")?.unwrap_or_default();
    Ok(Outgoing { content, deduplication_id: optional(&entry["MessageDeduplicationId"]), delay })
}

async fn receive(sqs: &Sqs, input: &Value) -> Result<Value> {
    let queue = text(input, "QueueUrl")?;
    let how = Receive {
        max: input["MaxNumberOfMessages"].as_u64().unwrap_or(1) as usize,
        wait: seconds(input, "WaitTimeSeconds")?.unwrap_or_default(),
        visibility: seconds(input, "VisibilityTimeout")?.unwrap_or(sqs.spec(queue)?.visibility),
    };
    let messages: Vec<_> = sqs.receive(queue, how).await?.iter().map(|delivery| message(delivery, input)).collect();
    Ok(if messages.is_empty() { json!({}) } else { json!({ "Messages": messages }) })
}

/// A message with only the attributes that the request asked for.
fn message(delivery: &Delivery, input: &Value) -> Value {
    let wanted = |name: &str, lists: &[&str]| {
        lists.iter().flat_map(|list| texts(input, list)).any(|asked| {
            asked == "All" || asked == name || asked.strip_suffix(".*").is_some_and(|stem| name.starts_with(stem))
        })
    };
    let mut system = system_attributes(delivery);
    system.retain(|name, _| wanted(name, &["AttributeNames", "MessageSystemAttributeNames"]));
    let attributes = delivery.content.attributes.iter().filter(|(name, _)| wanted(name, &["MessageAttributeNames"]));
    let attributes = attributes.map(|(name, Attribute { data_type, value })| {
        let entry = match value {
            AttributeValue::Null => json!({ "DataType": data_type }),
            AttributeValue::Text(text) => json!({ "DataType": data_type, "StringValue": text }),
            AttributeValue::Binary(bytes) => {
                json!({ "DataType": data_type, "BinaryValue": BASE64_STANDARD.encode(bytes) })
            }
        };
        (name.clone(), entry)
    });
    let mut message = json!({
        "MessageId": delivery.id,
        "ReceiptHandle": delivery.receipt,
        "Body": delivery.content.body,
        "MD5OfBody": md5_hex(&delivery.content.body),
    });
    for (name, map) in [("Attributes", system), ("MessageAttributes", attributes.collect::<Map<_, _>>())] {
        if !map.is_empty() {
            message[name] = map.into();
        }
    }
    message
}
