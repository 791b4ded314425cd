//! Looks through the envelopes that SNS, EventBridge and S3 put around a payload.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{self, Child};

/// Real chains are two or three deep; the bound keeps a crafted body cheap.
const MAX_ENVELOPES: usize = 8;

/// Where an envelope holds its contents.
enum Contents<'a> {
    /// A JSON string with the text in it.
    Quoted(&'a str),
    /// The JSON value itself.
    Inline(&'a str),
}

fn contents<'a>(members: &[Child<'a>]) -> Option<Contents<'a>> {
    let member = |name| json::member(members, name);
    if member("Type") == Some("\"Notification\"") {
        member("Message").filter(|text| text.starts_with('"')).map(Contents::Quoted)
    } else {
        member("detail-type").and(member("detail")).map(Contents::Inline)
    }
}

/// One JSON text, with its members found once so that each lookup skips the rest of it.
#[derive(Debug)]
struct Layer<'a> {
    text: Cow<'a, str>,
    members: Vec<(Cow<'a, str>, Range<usize>)>,
}

impl<'a> Layer<'a> {
    fn new(text: Cow<'a, str>) -> Self {
        let members = match &text {
            Cow::Borrowed(text) => Self::locate(text).collect(),
            Cow::Owned(text) => Self::locate(text).map(|(name, at)| (name.into_owned().into(), at)).collect(),
        };
        Self { text, members }
    }

    fn locate(text: &str) -> impl Iterator<Item = (Cow<'_, str>, Range<usize>)> {
        let members = if text.trim_ascii_start().starts_with('{') { json::children(text) } else { Vec::new() };
        members.into_iter().map(move |(name, value)| (name, json::position(text, value)))
    }

    fn members(&self) -> Vec<Child<'_>> {
        self.members.iter().map(|(name, at)| (Cow::Borrowed(name.as_ref()), &self.text[at.clone()])).collect()
    }

    fn opened(&self) -> Option<String> {
        let (Contents::Quoted(value) | Contents::Inline(value)) = contents(&self.members())?;
        json::text(value).map(Cow::into_owned)
    }
}

/// An object named by an S3 event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Object {
    /// The bucket's name.
    pub bucket: String,
    /// The key, with the event's URL encoding undone.
    pub key: String,
}

/// A body and everything wrapped in it, outermost first. Get it from [`Message::layers`](crate::Message::layers).
#[derive(Debug)]
pub struct Layers<'a> {
    body: Layer<'a>,
    inner: Vec<Layer<'a>>,
}

impl<'a> Layers<'a> {
    pub(crate) fn of(body: &'a str) -> Self {
        let mut layers = Self { body: Layer::new(body.into()), inner: Vec::new() };
        while layers.inner.len() < MAX_ENVELOPES {
            let Some(text) = layers.innermost().opened() else { break };
            layers.inner.push(Layer::new(text.into()));
        }
        layers
    }

    fn innermost(&self) -> &Layer<'a> {
        self.inner.last().unwrap_or(&self.body)
    }

    /// What the producer sent: the innermost SNS `Message` or EventBridge `detail`, or else the body.
    pub fn payload(&self) -> &str {
        &self.innermost().text
    }

    /// Every value at a dotted path, in any layer, innermost first.
    ///
    /// Strings lose their quotes, other values are JSON text, and `null` is left out. An array stands
    /// for all its elements unless the path gives an index. `s3.bucket.name` and `s3.object.key` name
    /// the [objects](Self::s3_objects) of any S3 event.
    pub fn fields(&self, path: &str) -> Vec<Cow<'_, str>> {
        let mut found = Vec::new();
        for layer in self.inner.iter().rev().chain([&self.body]) {
            match layer.text.trim_ascii_start() {
                array if array.starts_with('[') => json::select_in(array, Some(path), &mut found),
                _ => json::select(&layer.members(), path, &mut found),
            }
        }
        let mut values: Vec<_> = found.into_iter().filter_map(json::text).collect();
        match path {
            "s3.bucket.name" => values.extend(self.s3_objects().into_iter().map(|object| object.bucket.into())),
            "s3.object.key" => values.extend(self.s3_objects().into_iter().map(|object| object.key.into())),
            _ => {}
        }
        values
    }

    /// The objects of an S3 notification, or of an S3 event from EventBridge.
    pub fn s3_objects(&self) -> Vec<S3Object> {
        let mut entities = Vec::new();
        json::select(&self.innermost().members(), "Records.s3", &mut entities);
        if self.fields("source").iter().any(|source| source == "aws.s3") {
            entities.push(self.payload());
        }
        entities.into_iter().filter_map(s3_object).collect()
    }

    /// Whether it is the notice that S3 sends when a notification is set up.
    pub fn is_s3_test_event(&self) -> bool {
        json::member(&self.innermost().members(), "Event") == Some("\"s3:TestEvent\"")
    }

    pub(crate) fn with_payload(&self, payload: &str) -> String {
        let envelopes = [&self.body].into_iter().chain(&self.inner).rev().skip(1);
        envelopes.fold(payload.to_owned(), |inner, envelope| match contents(&envelope.members()) {
            Some(Contents::Quoted(old)) => {
                json::splice(&envelope.text, old, &serde_json::Value::from(inner).to_string())
            }
            Some(Contents::Inline(old)) => json::splice(&envelope.text, old, &inner),
            None => inner,
        })
    }
}

fn s3_object(entity: &str) -> Option<S3Object> {
    let members = json::children(entity);
    let first = |path| {
        let mut found = Vec::new();
        json::select(&members, path, &mut found);
        json::text(found.first()?).map(Cow::into_owned)
    };
    Some(S3Object { bucket: first("bucket.name")?, key: form_decoded(&first("object.key")?) })
}

fn form_decoded(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}
