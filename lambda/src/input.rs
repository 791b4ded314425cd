//! What a handler can take as its argument.

use std::collections::HashMap;

use aws_lambda_events::encodings::Base64Data;
use aws_lambda_events::sqs::{SqsMessage, SqsMessageAttribute};
use backstop_engine::{Attribute, AttributeValue, Body, Job};
use serde::de::DeserializeOwned;

use crate::HandlerError;

/// A handler's argument: [`Json`], [`SqsMessage`], the body as a `String`, a `Vec<u8>` or a [`Body`],
/// what an envelope holds as a [`Payload`](crate::Payload), [`PayloadText`](crate::PayloadText) or
/// [`S3Objects`](crate::S3Objects), the [`Job`] with its attempt number, or a pair of these.
pub trait Input: Sized {
    /// Makes the argument. An error fails this message alone, at the stage `decode`.
    fn from_job(job: &Job) -> Result<Self, HandlerError>;
}

/// The body, parsed as JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> Input for Json<T> {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(Self(serde_json::from_str(text(job)?.trim_start_matches('\u{FEFF}'))?))
    }
}

pub(crate) fn text(job: &Job) -> Result<&str, HandlerError> {
    let body = &job.message.content().body;
    body.as_text().ok_or_else(|| {
        HandlerError::new("NotText", if body.is_null() { "the body is null" } else { "the body is not UTF-8 text" })
    })
}

impl Input for String {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(text(job)?.to_owned())
    }
}

/// The exact bytes. A null body has none.
impl Input for Vec<u8> {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(job.message.content().body.as_bytes().to_vec())
    }
}

/// The exact bytes, and whether the body is null.
impl Input for Body {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(job.message.content().body.clone())
    }
}

impl Input for Job {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(job.clone())
    }
}

impl<A: Input, B: Input> Input for (A, B) {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok((A::from_job(job)?, B::from_job(job)?))
    }
}

/// The record with its first id and the producer's own attributes.
impl Input for SqsMessage {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        let message = &*job.message;
        let (delivery, content) = (&message.delivery, message.content());
        let system = [
            ("ApproximateReceiveCount", Some(delivery.receive_count.to_string())),
            ("SentTimestamp", Some(message.first_sent_at().as_millis().to_string())),
            ("ApproximateFirstReceiveTimestamp", Some(delivery.first_received_at.as_millis().to_string())),
            ("SenderId", delivery.sender.clone()),
            ("MessageGroupId", content.group.clone()),
            ("MessageDeduplicationId", delivery.deduplication_id.clone()),
            ("SequenceNumber", delivery.sequence.clone()),
            ("AWSTraceHeader", content.trace.clone()),
            ("DeadLetterQueueSourceArn", delivery.moved_from.clone()),
        ];
        let mut record = Self::default();
        record.message_id = Some(message.id().to_owned());
        record.receipt_handle = Some(delivery.receipt.clone());
        record.body = Some(text(job)?.to_owned());
        record.md5_of_body.clone_from(&delivery.body_md5);
        record.attributes = system.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        record.message_attributes =
            content.attributes.iter().map(|(name, value)| (name.clone(), attribute(value))).collect::<HashMap<_, _>>();
        record.event_source = Some("aws:sqs".into());
        record.event_source_arn = Some(message.queue.to_string());
        record.aws_region = message.queue.split(':').nth(3).map(Into::into);
        Ok(record)
    }
}

fn attribute(ours: &Attribute) -> SqsMessageAttribute {
    let mut theirs = SqsMessageAttribute::default();
    theirs.data_type = Some(ours.data_type.clone());
    match &ours.value {
        AttributeValue::Text(text) => theirs.string_value = Some(text.clone()),
        AttributeValue::Binary(bytes) => theirs.binary_value.insert(Base64Data::default()).extend(bytes),
        AttributeValue::Null => {}
    }
    theirs
}
