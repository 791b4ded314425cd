//! Searches a body for what an error complains of.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use backstop_policy::Message;
use serde_json::{Map, Value};

use super::complaint::{Complaint, Kind, Seen};

/// A parsed tree can take a hundred times the memory of its text. A larger body gives no evidence of its fields.
const MAX_BYTES: usize = 256 << 10;

/// Words that errors and bodies share by chance.
const COMMON_WORDS: &[&str] = &[
    "action",
    "body",
    "code",
    "data",
    "detail",
    "details",
    "error",
    "event",
    "input",
    "item",
    "key",
    "message",
    "name",
    "operation",
    "param",
    "request",
    "requestid",
    "service",
    "source",
    "status",
    "type",
    "url",
    "value",
    "version",
];

/// How the body answers a complaint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Finding {
    /// It holds what the error describes.
    Confirmed,
    /// It lacks the field that the error asks for.
    Absent,
    /// It holds something else, or cannot be read.
    Contradicted,
}

pub(super) struct Body<'a> {
    message: &'a Message,
    parsed: OnceCell<Parsed>,
}

struct Parsed {
    payload: String,
    /// The payload, then the whole body if that is an envelope. Text that is not JSON is one string.
    documents: Vec<Value>,
}

/// A value with the name of its field. An array's elements have the array's name, and a document has none.
type Field<'v> = (&'v str, &'v Value);

impl<'a> Body<'a> {
    pub(super) fn of(message: &'a Message) -> Self {
        Self { message, parsed: OnceCell::new() }
    }

    pub(super) fn findings(&self, complaints: &[Complaint]) -> Vec<Finding> {
        if complaints.is_empty() || self.message.body.len() > MAX_BYTES {
            return vec![Finding::Contradicted; complaints.len()];
        }
        let parsed = self.parsed.get_or_init(|| parse(self.message));
        let fields = parsed.fields();
        complaints.iter().map(|complaint| find(complaint, &fields, &parsed.payload)).collect()
    }

    /// Whether the texts name one of its fields, or repeat one of its values.
    pub(super) fn is_mentioned_in<'t>(&self, texts: impl Iterator<Item = &'t str>) -> bool {
        if self.message.body.len() > MAX_BYTES {
            return false;
        }
        let words: BTreeSet<_> = texts.flat_map(words).map(folded).filter(|word| is_telling(word)).collect();
        let fields = self.parsed.get_or_init(|| parse(self.message)).fields();
        let mut names_and_values = fields.iter().flat_map(|(name, value)| [Some(*name), value.as_str()]).flatten();
        names_and_values.any(|text| words.contains(&folded(text)))
    }
}

impl Parsed {
    fn fields(&self) -> Vec<Field<'_>> {
        let mut fields = Vec::new();
        self.documents.iter().for_each(|document| collect("", document, &mut fields));
        fields
    }
}

/// The runs between spaces and quotes, such as `pat@example.com`, and the names within each.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| c.is_whitespace() || "'\"`()[]{},;=".contains(c));
    runs.flat_map(|run| run.split(['.', ':', '/']).chain([run.trim_end_matches(['.', ':'])]))
}

fn is_telling(word: &str) -> bool {
    word.len() >= 3 && !COMMON_WORDS.contains(&word)
}

fn parse(message: &Message) -> Parsed {
    let (whole, payload) = (message.text().unwrap_or_default(), message.layers().payload().to_owned());
    let document = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.into());
    let mut documents = vec![document(&payload)];
    documents.extend((whole != payload).then(|| document(whole)));
    Parsed { payload, documents }
}

fn collect<'v>(name: &'v str, value: &'v Value, fields: &mut Vec<Field<'v>>) {
    fields.push((name, value));
    match value {
        Value::Array(elements) => elements.iter().for_each(|element| collect(name, element, fields)),
        Value::Object(members) => members.iter().for_each(|(name, member)| collect(name, member, fields)),
        _ => {}
    }
}

fn find(complaint: &Complaint, fields: &[Field<'_>], payload: &str) -> Finding {
    let wanted = complaint.field.as_deref();
    let mut values = values_named(fields, wanted);
    let lacks_it = |object: &&Map<String, Value>| !object.contains_key(wanted.unwrap_or_default());
    let objects_without = |name| values_named(fields, name).filter_map(Value::as_object).filter(lacks_it);
    let is_confirmed = match &complaint.seen {
        // Every body has a top, so a complaint about that has to say what it saw.
        Seen::Unstated => wanted != Some("") && values.next().is_some(),
        Seen::Kind(kind) => values.any(|value| Kind::of(value) == *kind),
        Seen::AnythingBut(kind) => values.any(|value| Kind::of(value) != *kind),
        // A program may have renamed the field before it checked the value.
        Seen::Value(printed) if is_telling(printed) && values_named(fields, wanted).next().is_none() => {
            values_named(fields, None).any(|value| value.as_str() == Some(printed))
        }
        Seen::Value(printed) => values.any(|value| prints_as(value, printed)),
        Seen::TextStarting(start) => values.filter_map(Value::as_str).any(|text| text.starts_with(start)),
        Seen::LongerThan(most) => values.filter_map(Value::as_str).any(|text| text.chars().count() > *most),
        Seen::Blank => values.any(is_blank),
        Seen::Nothing { parent } if parent.is_empty() && values_named(fields, wanted).next().is_none() => {
            return Finding::Absent;
        }
        Seen::Nothing { parent } if parent.is_empty() => values.any(is_blank),
        Seen::Nothing { parent } => values.any(is_blank) || objects_without(Some(parent)).next().is_some(),
        Seen::NothingIn { printed } => objects_without(None).any(|object| is_printed_as(object, printed)),
        Seen::NothingBefore { line, column } => {
            byte_at(payload, *line, *column) == Some(b'}') && objects_without(None).next().is_some()
        }
    };
    if is_confirmed { Finding::Confirmed } else { Finding::Contradicted }
}

fn values_named<'v>(fields: &[Field<'v>], wanted: Option<&str>) -> impl Iterator<Item = &'v Value> {
    fields.iter().filter(move |(name, _)| wanted.is_none_or(|wanted| is_same_name(name, wanted))).map(|field| field.1)
}

/// A program's `OrderId` is the body's `order_id`.
fn is_same_name(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

fn folded(name: &str) -> String {
    String::from_utf8(letters(name).collect()).unwrap_or_default()
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| text.trim().is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}

/// A string may be a list with commas, of which the error quotes one item.
fn prints_as(value: &Value, printed: &str) -> bool {
    match value {
        Value::String(text) => {
            text == printed || is_telling(printed) && text.split(',').any(|item| item.trim() == printed)
        }
        Value::Number(number) => number.as_f64() == printed.parse().ok(),
        Value::Bool(flag) => printed.eq_ignore_ascii_case(if *flag { "true" } else { "false" }),
        _ => false,
    }
}

/// Whether Python would print the object so. pydantic leaves out the middle of a long one.
fn is_printed_as(object: &Map<String, Value>, printed: &str) -> bool {
    let has_key = |key: &String| printed.contains(&format!("'{key}':"));
    let Some((start, _)) = printed.split_once("...") else {
        return object.keys().all(has_key) && object.is_empty() == (printed == "{}");
    };
    // What is left may be only the first member, so its value has to fit too.
    let Some((key, value)) = start.strip_prefix("{'").and_then(|members| members.split_once("': ")) else {
        return false;
    };
    let value = value.split(", '").next().unwrap_or(value).trim_matches(['\'', ',', ' ']);
    object.get(key).is_some_and(|member| member.as_str().is_none_or(|text| text.starts_with(value)))
}

fn byte_at(text: &str, line: usize, column: usize) -> Option<u8> {
    text.lines().nth(line.checked_sub(1)?)?.as_bytes().get(column.checked_sub(1)?).copied()
}
