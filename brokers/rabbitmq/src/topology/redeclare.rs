//! Reads a queue's arguments with nothing but AMQP.
//!
//! A passive declare tells none of them. But a declare that differs is refused, and changes nothing,
//! and the refusal names one argument with its value. So each refusal improves the next declare.

use backstop_driver::{Error, Result};
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::Value;

use super::QueueSettings;
use crate::connect::Link;
use crate::error::translate;

/// More than the arguments that RabbitMQ compares.
const MOST_DECLARES: usize = 24;

/// `queue` must exist, or this would make it.
pub(super) async fn read_settings(link: &Link, queue: &str) -> Result<QueueSettings> {
    let mut settings = QueueSettings::default();
    let mut kind = "classic".to_owned();
    for _ in 0..MOST_DECLARES {
        let refusal = match declare(link, queue, &kind, &settings).await {
            Ok(()) => return Ok(QueueSettings { kind: Some(kind), ..settings }),
            Err(Error::Invalid(refusal)) => refusal,
            Err(Error::Denied(_)) => break,
            Err(error) => return Err(error),
        };
        match difference(&refusal) {
            Some(("durable", value)) => settings.is_transient = value == "false",
            Some(("auto_delete", value)) => settings.auto_delete = value == "true",
            Some(("x-queue-type", Value::String(actual))) if actual != kind => {
                kind.clone_from(&actual);
                settings.kind = Some(actual);
            }
            Some((name, value)) if !settings.arguments.contains_key(name) => {
                settings.arguments.insert(name.into(), value);
            }
            // RabbitMQ cuts a long refusal short.
            _ => break,
        }
    }
    Ok(settings)
}

async fn declare(link: &Link, queue: &str, kind: &str, settings: &QueueSettings) -> Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    for (name, value) in &settings.arguments {
        let value = match value {
            Value::Bool(flag) => AMQPValue::Boolean(*flag),
            Value::Number(number) => AMQPValue::LongLongInt(number.as_i64().unwrap_or_default()),
            text => AMQPValue::LongString(text.as_str().unwrap_or_default().into()),
        };
        arguments.insert(name.as_str().into(), value);
    }
    let options = QueueDeclareOptions {
        durable: !settings.is_transient,
        auto_delete: settings.auto_delete,
        ..Default::default()
    };
    link.channel().await?.queue_declare(queue.into(), options, arguments).await.map(drop).map_err(translate)
}

/// The argument that a refusal names, and the value that the queue has for it.
fn difference(refusal: &str) -> Option<(&str, Value)> {
    let (name, rest) = refusal.split_once("inequivalent arg '")?.1.split_once('\'')?;
    let current = rest.rsplit_once(" but current is ")?.1;
    let Some(typed) = current.strip_prefix("the value '") else {
        // A queue that was declared with no type, before there were any others.
        let value = if current == "none" { "classic" } else { current.strip_prefix('\'')?.strip_suffix('\'')? };
        return Some((name, value.into()));
    };
    match typed.rsplit_once("' of type '")? {
        (text, "longstr'") => Some((name, text.into())),
        (literal, _) => Some((name, literal.parse().ok()?)),
    }
}
