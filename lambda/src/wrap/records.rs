//! The events that a wrapped handler sees.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use aws_lambda_events::sqs::SqsMessage;
use backstop_engine::{CONTEXT_ATTRIBUTE, Job};
use bytes::Bytes;
use md5::{Digest, Md5};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Input;

pub(super) const LOCAL_REGION: &str = "us-east-1";
pub(super) const LOCAL_ACCOUNT: &str = "000000000000";

/// Lambda's event, from which records are cut byte for byte. By default there is none, and
/// records are made from their messages.
#[derive(Default)]
pub(super) struct Records {
    payload: Bytes,
    count: usize,
    /// Where each record lies in the payload.
    spans: OnceLock<Vec<Range<usize>>>,
}

#[derive(Deserialize)]
struct RawEvent<'a> {
    #[serde(rename = "Records", borrow)]
    records: Vec<&'a RawValue>,
}

impl Records {
    /// `payload` holds the `count` records of one batch.
    pub(super) fn new(payload: Bytes, count: usize) -> Self {
        Self { payload, count, spans: OnceLock::new() }
    }

    /// Whether Lambda's event is the event of these jobs.
    pub(super) fn are_just(&self, jobs: &[Job]) -> bool {
        let untouched = |(place, job): (usize, &Job)| job.position == place && job.message.context.is_none();
        jobs.len() == self.count && jobs.iter().enumerate().all(untouched)
    }

    /// An event of just these jobs.
    pub(super) fn event(&self, jobs: &[Job]) -> Bytes {
        if self.are_just(jobs) {
            return self.payload.clone();
        }
        let spans = self.spans.get_or_init(|| self.find_spans().unwrap_or_default());
        let (before, after): (&[u8], &[u8]) = match spans.first().zip(spans.last()) {
            Some((first, last)) => (&self.payload[..first.start], &self.payload[last.end..]),
            None => (br#"{"Records":["#, b"]}"),
        };
        let mut event = before.to_vec();
        for (place, job) in jobs.iter().enumerate() {
            if place > 0 {
                event.push(b',');
            }
            match spans.get(job.position).map(|span| &self.payload[span.clone()]) {
                Some(raw) if job.message.context.is_none() => event.extend_from_slice(raw),
                raw => event.extend(raw.and_then(|raw| as_first_sent(raw, job)).unwrap_or_else(|| made(job)).bytes()),
            }
        }
        event.extend_from_slice(after);
        event.into()
    }

    fn find_spans(&self) -> Option<Vec<Range<usize>>> {
        let text = str::from_utf8(&self.payload).ok()?;
        let event: RawEvent<'_> = serde_json::from_str(text.trim_start_matches('\u{FEFF}')).ok()?;
        let span = |record: &&RawValue| {
            let start = record.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + record.get().len()
        };
        Some(event.records.iter().map(span).collect())
    }
}

/// The record of a copy or a redrive, with what Backstop changed put back.
fn as_first_sent(raw: &[u8], job: &Job) -> Option<String> {
    let mut record: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(raw).ok()?;
    let field = |name| record.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok());
    let mut theirs: BTreeMap<String, Value> = field("messageAttributes").unwrap_or_default();
    let mut system: BTreeMap<String, Value> = field("attributes").unwrap_or_default();
    theirs.remove(CONTEXT_ATTRIBUTE);
    let ours = message(job);
    for (name, attribute) in ours.message_attributes {
        theirs.entry(name).or_insert_with(|| json!(attribute));
    }
    system.insert("SentTimestamp".into(), json!(ours.attributes.get("SentTimestamp")));
    let changed =
        [("messageId", json!(ours.message_id)), ("messageAttributes", json!(theirs)), ("attributes", json!(system))];
    for (name, value) in changed {
        record.insert(name.into(), serde_json::value::to_raw_value(&value).ok()?);
    }
    // It covered our attribute, and Lambda often leaves it out.
    record.remove("md5OfMessageAttributes");
    serde_json::to_string(&record).ok()
}

/// A record with every field that Lambda always gives, since libraries validate them.
fn made(job: &Job) -> String {
    let mut record = message(job);
    record.md5_of_body.get_or_insert_with(|| hex::encode(Md5::digest(job.message.body())));
    record.attributes.entry("SenderId".into()).or_insert_with(|| LOCAL_ACCOUNT.into());
    if record.aws_region.is_none() {
        let queue = &job.message.queue;
        let ending = if job.message.delivery.sequence.is_some() && !queue.ends_with(".fifo") { ".fifo" } else { "" };
        record.event_source_arn = Some(format!("arn:aws:sqs:{LOCAL_REGION}:{LOCAL_ACCOUNT}:{queue}{ending}"));
        record.aws_region = Some(LOCAL_REGION.into());
    }
    json!(record).to_string()
}

fn message(job: &Job) -> SqsMessage {
    SqsMessage::from_job(job).expect("only a body that is text gets this far")
}
