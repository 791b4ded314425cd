//! AMQP's typed values as attributes, with labels that keep each exact type.

use std::collections::BTreeMap;

use backstop_engine::{Attribute, AttributeValue};
use lapin::types::{AMQPValue, DecimalValue, FieldTable, ShortString};
use serde::{Deserialize, Serialize};

/// Tables and arrays are JSON, with an attribute for each value within them.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Nested {
    Array(Vec<Nested>),
    Value(Attribute),
    Table(BTreeMap<String, Nested>),
}

pub(super) fn labelled(data_type: &str, value: impl ToString) -> Attribute {
    Attribute { data_type: data_type.into(), value: AttributeValue::Text(value.to_string()) }
}

pub(crate) fn to_attribute(value: &AMQPValue) -> Attribute {
    let json = || serde_json::to_string(&to_nested(value)).expect("names are strings");
    match value {
        AMQPValue::Boolean(flag) => labelled("String.boolean", flag),
        AMQPValue::ShortShortInt(number) => labelled("Number.int8", number),
        AMQPValue::ShortShortUInt(number) => labelled("Number.uint8", number),
        AMQPValue::ShortInt(number) => labelled("Number.int16", number),
        AMQPValue::ShortUInt(number) => labelled("Number.uint16", number),
        AMQPValue::LongInt(number) => labelled("Number.int32", number),
        AMQPValue::LongUInt(number) => labelled("Number.uint32", number),
        AMQPValue::LongLongInt(number) => labelled("Number.int64", number),
        AMQPValue::Float(number) => labelled("Number.float32", number),
        AMQPValue::Double(number) => labelled("Number.float64", number),
        AMQPValue::DecimalValue(number) => labelled("Number.decimal", format!("{}e-{}", number.value, number.scale)),
        AMQPValue::Timestamp(seconds) => labelled("Number.timestamp", seconds),
        AMQPValue::ShortString(text) => Attribute::text(text.as_str()),
        AMQPValue::LongString(text) => match str::from_utf8(text.as_bytes()) {
            Ok(text) => Attribute::text(text),
            Err(_) => Attribute { data_type: "Binary.string".into(), ..Attribute::binary(text.as_bytes()) },
        },
        AMQPValue::ByteArray(bytes) => Attribute::binary(bytes.as_slice()),
        AMQPValue::FieldArray(_) => labelled("String.array", json()),
        AMQPValue::FieldTable(_) => labelled("String.table", json()),
        AMQPValue::Void => Attribute { data_type: "String".into(), value: AttributeValue::Null },
    }
}

/// An attribute of a type that AMQP lacks, or whose value does not suit its label, goes as plain text or bytes.
pub(crate) fn to_value(attribute: &Attribute) -> AMQPValue {
    match &attribute.value {
        AttributeValue::Text(text) => typed(&attribute.data_type, text)
            .filter(|value| to_attribute(value) == *attribute)
            .unwrap_or_else(|| AMQPValue::LongString(text.as_str().into())),
        AttributeValue::Binary(bytes) if attribute.data_type == "Binary.string" && str::from_utf8(bytes).is_err() => {
            AMQPValue::LongString(bytes.clone().into())
        }
        AttributeValue::Binary(bytes) => AMQPValue::ByteArray(bytes.clone().into()),
        AttributeValue::Null => AMQPValue::Void,
    }
}

fn typed(data_type: &str, text: &str) -> Option<AMQPValue> {
    Some(match data_type {
        "String.boolean" => AMQPValue::Boolean(text.parse().ok()?),
        "Number.int8" => AMQPValue::ShortShortInt(text.parse().ok()?),
        "Number.uint8" => AMQPValue::ShortShortUInt(text.parse().ok()?),
        "Number.int16" => AMQPValue::ShortInt(text.parse().ok()?),
        "Number.uint16" => AMQPValue::ShortUInt(text.parse().ok()?),
        "Number.int32" => AMQPValue::LongInt(text.parse().ok()?),
        "Number.uint32" => AMQPValue::LongUInt(text.parse().ok()?),
        "Number.int64" => AMQPValue::LongLongInt(text.parse().ok()?),
        // RabbitMQ closes the connection on a NaN or an infinity.
        "Number.float32" => AMQPValue::Float(text.parse().ok().filter(|number: &f32| number.is_finite())?),
        "Number.float64" => AMQPValue::Double(text.parse().ok().filter(|number: &f64| number.is_finite())?),
        "Number.timestamp" => AMQPValue::Timestamp(text.parse().ok()?),
        "Number.decimal" => {
            let (value, scale) = text.split_once("e-")?;
            AMQPValue::DecimalValue(DecimalValue { scale: scale.parse().ok()?, value: value.parse().ok()? })
        }
        "String.array" | "String.table" => from_nested(serde_json::from_str(text).ok()?)?,
        _ => return None,
    })
}

fn to_nested(value: &AMQPValue) -> Nested {
    match value {
        AMQPValue::FieldArray(array) => Nested::Array(array.into_iter().map(to_nested).collect()),
        AMQPValue::FieldTable(table) => {
            Nested::Table(table.into_iter().map(|(name, value)| (name.to_string(), to_nested(value))).collect())
        }
        _ => Nested::Value(to_attribute(value)),
    }
}

fn from_nested(nested: Nested) -> Option<AMQPValue> {
    Some(match nested {
        Nested::Value(attribute) => to_value(&attribute),
        Nested::Array(items) => {
            AMQPValue::FieldArray(items.into_iter().map(from_nested).collect::<Option<Vec<_>>>()?.into())
        }
        Nested::Table(fields) => {
            let mut table = FieldTable::default();
            for (name, value) in fields {
                table.insert(ShortString::try_new(name).ok()?, from_nested(value)?);
            }
            AMQPValue::FieldTable(table)
        }
    })
}

/// A field of a table, if it is text.
pub(crate) fn text_in<'a>(table: &'a FieldTable, name: &str) -> Option<&'a str> {
    str::from_utf8(table.inner().get(name)?.as_long_string()?.as_bytes()).ok()
}

/// A field of a table, if it is a whole number or the text of one.
pub(crate) fn number_in<T: std::str::FromStr>(table: &FieldTable, name: &str) -> Option<T> {
    to_attribute(table.inner().get(name)?).as_text()?.parse().ok()
}
