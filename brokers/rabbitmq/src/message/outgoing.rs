//! The properties and headers with which a message is sent again.

use backstop_driver::{Error, Result};
use backstop_engine::{Attributes, CONTEXT_ATTRIBUTE, Content, Context, Limits, State, Timestamp};
use lapin::BasicProperties;
use lapin::protocol::basic::gen_properties;
use lapin::types::{FieldTable, is_sendable_short_string};

use super::deaths::is_death_header;
use super::envelope::{ENVELOPE_HEADER, Envelope, Stamp};
use super::incoming::COUNT_HEADERS;
use super::properties;
use super::values::{to_attribute, to_value};

/// RabbitMQ routes a message by these too.
const ROUTING_HEADERS: [&str; 2] = ["CC", "BCC"];
/// How the headers begin in which libraries record a failure.
const FAILURE_HEADERS: [&str; 6] = [
    "MT-Fault-",
    "MT-Reason",
    "NServiceBus.ExceptionInfo.",
    "NServiceBus.FailedQ",
    "NServiceBus.TimeOfFailure",
    "x-exception-",
];
/// What a frame holds besides the properties.
const FRAME_OVERHEAD: usize = 20;
/// Left for the headers that a delay queue will add.
const ROOM_FOR_DEATHS: usize = 2048;
/// Left for the time that a returned letter has yet to live.
const ROOM_FOR_EXPIRATION: usize = 21;

/// Properties that are safe to publish, and fit in one frame: a larger one would close the connection.
pub(crate) fn properties_for_copy(content: &Content, stamp: &Stamp, frame_bytes: usize) -> Result<BasicProperties> {
    let room = frame_bytes.saturating_sub(FRAME_OVERHEAD + stamp.due.map_or(0, |_| ROOM_FOR_DEATHS));
    let whole = write(content, stamp)?;
    let size = size_of(&whole)?;
    if size <= room {
        return Ok(whole);
    }
    let too_large = || Error::Invalid(format!("its headers take {size} bytes, and RabbitMQ has room for {room}"));
    let context_bytes = content.attributes.get(CONTEXT_ATTRIBUTE).map_or(0, |context| context.as_bytes().len());
    let mut bare = content.clone();
    let context = Context::take_from(&mut bare).ok_or_else(too_large)?;
    let limits = Limits { context_bytes: context_bytes.saturating_sub(size - room), ..Limits::NONE };
    let smaller = match context.attach_to(&bare, &limits) {
        Some(trimmed) => write(&trimmed, stamp)?,
        // Without its count of attempts, a retry would go round for ever.
        None if context.state == State::Copy => return Err(too_large()),
        None => write(&bare, &Stamp::default())?,
    };
    if size_of(&smaller)? <= room { Ok(smaller) } else { Err(too_large()) }
}

/// For putting a dead letter back on its queue: other tools still find their headers where they were.
/// `read` is its properties as they were read.
pub(crate) fn properties_for_return(
    delivered: &BasicProperties,
    read: &Attributes,
    expires_at: Option<Timestamp>,
    frame_bytes: usize,
) -> Result<BasicProperties> {
    let found = delivered.headers().as_ref().and_then(Envelope::read);
    let has_envelope = found.is_some();
    let (basic, kept) = properties::write(read);
    let mut envelope = found.unwrap_or_default();
    (envelope.properties, envelope.stamp.expires_at) = (kept, expires_at);
    let mut headers = FieldTable::default();
    for (name, value) in delivered.headers().iter().flatten() {
        match name.as_str() {
            ENVELOPE_HEADER if has_envelope => {}
            name if COUNT_HEADERS.contains(&name) => {}
            name if name == ENVELOPE_HEADER || ROUTING_HEADERS.contains(&name) => {
                envelope.headers.insert(name.into(), to_attribute(value));
            }
            _ => drop(headers.insert(name.clone(), value.clone())),
        }
    }
    envelope.write(&mut headers);
    let basic = basic.with_headers(headers);
    match size_of(&basic)? + FRAME_OVERHEAD + ROOM_FOR_EXPIRATION <= frame_bytes {
        true => Ok(basic),
        false => Err(Error::Invalid("its headers are too large to publish again".into())),
    }
}

fn write(content: &Content, stamp: &Stamp) -> Result<BasicProperties> {
    let (basic, kept) = properties::write(&content.properties);
    let mut envelope = Envelope::default();
    envelope.stamp = stamp.clone();
    envelope.properties = kept;
    (envelope.group, envelope.trace, envelope.key) =
        (content.group.clone(), content.trace.clone(), content.key.clone());
    envelope.null_body = content.body.is_null();

    let hides_failure = content.attributes.keys().any(|name| is_failure_header(name)) && is_replay(content);
    let mut headers = FieldTable::default();
    for (name, attribute) in &content.attributes {
        if headers.contains_key(name) || envelope.headers.contains_key(name) {
            return Err(Error::Invalid(format!("it repeats the attribute {name:?}, which AMQP cannot carry")));
        }
        if must_be_wrapped(name) || hides_failure && is_failure_header(name) {
            envelope.headers.insert(name.clone(), attribute.clone());
            continue;
        }
        let value = to_value(attribute);
        if attribute.data_type != "String" && to_attribute(&value).data_type != attribute.data_type {
            envelope.types.insert(name.clone(), attribute.data_type.clone());
        }
        headers.insert(name.as_str().into(), value);
    }
    envelope.write(&mut headers);
    Ok(basic.with_headers(headers))
}

/// RabbitMQ 3.13 drops a message whose `x-death` makes a delay look like a cycle.
fn must_be_wrapped(name: &str) -> bool {
    is_death_header(name)
        || name == ENVELOPE_HEADER
        || ROUTING_HEADERS.contains(&name)
        || COUNT_HEADERS.contains(&name)
        || !is_sendable_short_string(name)
}

fn is_failure_header(name: &str) -> bool {
    FAILURE_HEADERS.iter().any(|start| name.starts_with(start))
}

/// If a replay kept the headers of its last failure, they would pass for those of its next.
fn is_replay(content: &Content) -> bool {
    let mut headers_only = Content { attributes: content.attributes.clone(), ..Content::default() };
    Context::take_from(&mut headers_only).is_some_and(|context| context.state != State::Dead)
}

fn size_of(basic: &BasicProperties) -> Result<usize> {
    let written = gen_properties(basic)(Vec::new().into());
    written
        .map(|bytes| bytes.write.len())
        .map_err(|error| Error::Invalid(format!("AMQP cannot carry its headers: {error}")))
}
