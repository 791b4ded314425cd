//! The values in a file of cases, read as people write them.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use backstop_engine::parse_duration;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

/// One value, with or without quotes, as `T` parses it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Parsed<T>(pub(super) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(Value::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

fn parse<T: FromStr<Err: Display>>(value: Value) -> Result<T, String> {
    let text = match value {
        Value::String(text) => text,
        Value::Array(_) | Value::Table(_) => return Err(format!("give one value here, not this {}", value.type_str())),
        other => other.to_string(),
    };
    text.parse().or_else(|_| text.trim().to_lowercase().parse()).map_err(|why| format!("{text:?} will not do: {why}"))
}

/// A time with its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span(pub(super) Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_duration(text).map(Self)
    }
}

/// One time, or a list of the least and the most.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Between(pub(super) Duration, pub(super) Duration);

impl TryFrom<Value> for Between {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Array(ends) = value else { return parse(value).map(|Span(time)| Self(time, time)) };
        match ends.into_iter().map(parse).collect::<Result<Vec<Span>, _>>()?[..] {
            [Span(least), Span(most)] if least <= most => Ok(Self(least, most)),
            _ => Err(r#"give one time, or the least and the most, such as ["10s", "1m"]"#.into()),
        }
    }
}

/// Text as it stands, or anything else as JSON.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Body(pub(super) String);

impl From<Value> for Body {
    fn from(value: Value) -> Self {
        Self(if let Value::String(text) = value { text } else { to_json(value).to_string() })
    }
}

fn to_json(value: Value) -> serde_json::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Boolean(flag) => flag.into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(items) => items.into_iter().map(to_json).collect(),
        Value::Table(members) => members.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
    }
}

/// Finds `text` among `words`, in any letter case.
pub(super) fn one_of(words: &[&'static str], text: &str) -> Result<&'static str, String> {
    let wanted = text.trim().replace(['_', ' '], "-");
    let found = words.iter().find(|word| word.eq_ignore_ascii_case(&wanted));
    found.copied().ok_or_else(|| format!("use one of {}", words.join(", ")))
}
