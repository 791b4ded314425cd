//! Looks through the envelopes that SNS, EventBridge and S3 put around a payload.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::json::{Document, Value};

/// Real chains are two or three deep; the bound keeps a crafted body cheap.
const MAX_ENVELOPES: usize = 8;

/// An object named by an S3 event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Object {
    /// The bucket's name.
    pub bucket: String,
    /// The key, with the event's URL encoding undone.
    pub key: String,
}

/// A body and everything wrapped in it. Get it from [`Message::layers`](crate::Message::layers).
#[derive(Debug)]
pub struct Layers<'a> {
    /// Outermost first.
    envelopes: Vec<Document<'a>>,
    payload: Document<'a>,
}

impl<'a> Layers<'a> {
    pub(crate) fn of(body: &'a str) -> Self {
        let mut layers = Self { envelopes: Vec::new(), payload: Document::new(body.into()) };
        while layers.envelopes.len() < MAX_ENVELOPES {
            let Some(text) = contents(&layers.payload).and_then(Value::text) else { break };
            let inner = Document::new(text.into_owned().into());
            layers.envelopes.push(std::mem::replace(&mut layers.payload, inner));
        }
        layers
    }

    /// What the producer sent: the innermost SNS `Message` or EventBridge `detail`, or else the body.
    pub fn payload(&self) -> &str {
        &self.payload.text
    }

    /// Every value at a dotted path, in any layer, innermost first.
    ///
    /// Strings lose their quotes, other values are JSON text, and `null` is left out. An array stands
    /// for all its elements unless the path gives an index. `s3.bucket.name` and `s3.object.key` name
    /// the [objects](Self::s3_objects) of any S3 event.
    pub fn fields(&self, path: &str) -> Vec<Cow<'_, str>> {
        let mut values = Vec::new();
        for layer in [&self.payload].into_iter().chain(self.envelopes.iter().rev()) {
            layer.root().select(Some(path), &mut |value| values.extend(value.text()));
        }
        match path {
            "s3.bucket.name" => values.extend(self.s3_objects().into_iter().map(|object| object.bucket.into())),
            "s3.object.key" => values.extend(self.s3_objects().into_iter().map(|object| object.key.into())),
            _ => {}
        }
        values
    }

    /// An attribute that was published to SNS. Without raw delivery it is in the envelope, not on the message.
    pub fn sns_attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let value =
            |envelope| Document::root(envelope).member("MessageAttributes")?.member(name)?.member("Value")?.text();
        self.envelopes.iter().find_map(value)
    }

    /// The objects of an S3 notification, or of an S3 event from EventBridge.
    pub fn s3_objects(&self) -> Vec<S3Object> {
        let mut objects = Vec::new();
        self.payload.root().select(Some("Records.s3"), &mut |entity| objects.extend(s3_object(entity)));
        if self.envelopes.last().is_some_and(|envelope| has(envelope, "source", "aws.s3")) {
            objects.extend(s3_object(self.payload.root()));
        }
        objects
    }

    /// Whether it is the notice that S3 sends when a notification is set up.
    pub fn is_s3_test_event(&self) -> bool {
        has(&self.payload, "Event", "s3:TestEvent")
    }

    pub(crate) fn with_payload(&self, payload: &str) -> String {
        self.envelopes.iter().rev().filter_map(contents).fold(payload.to_owned(), |inner, old| {
            if old.json().starts_with('"') {
                old.replaced(&serde_json::Value::from(inner).to_string())
            } else {
                old.replaced(&inner)
            }
        })
    }
}

/// What an envelope holds, if this is one.
fn contents<'a>(document: &'a Document<'_>) -> Option<Value<'a>> {
    let root = document.root();
    if has(document, "Type", "Notification") {
        root.member("Message")
    } else {
        root.member("detail-type").and_then(|_| root.member("detail"))
    }
}

fn has(document: &Document<'_>, name: &str, text: &str) -> bool {
    document.root().member(name).and_then(Value::text).is_some_and(|value| value == text)
}

fn s3_object(entity: Value<'_>) -> Option<S3Object> {
    let bucket = entity.member("bucket")?.member("name")?.text()?.into_owned();
    let key = entity.member("object")?.member("key")?.text()?.replace('+', " ");
    Some(S3Object { bucket, key: percent_decode_str(&key).decode_utf8_lossy().into_owned() })
}
