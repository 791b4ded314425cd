//! A delivered message, as its producer sent it.

use backstop_engine::{Attribute, Attributes, Body, Content};
use lapin::BasicProperties;
use lapin::types::FieldTable;

use super::deaths::{is_death_header, without_delays};
use super::envelope::{ENVELOPE_HEADER, Envelope, Stamp};
use super::properties::{self, EXCHANGE, EXPIRATION, ROUTING_KEY};
use super::values::{number_in, to_attribute};

/// A quorum queue writes these on each delivery. RabbitMQ 4.3 added the second.
pub(super) const COUNT_HEADERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

pub(crate) struct Incoming {
    pub(crate) content: Content,
    /// Empty unless Backstop sent it.
    pub(crate) stamp: Stamp,
}

impl Incoming {
    pub(crate) fn new(body: Vec<u8>, basic: &BasicProperties) -> Self {
        let envelope = basic.headers().as_ref().and_then(Envelope::read);
        let mut attributes =
            basic.headers().as_ref().map(|headers| read_headers(headers, envelope.is_some())).unwrap_or_default();
        let mut properties = properties::read(basic);
        let Envelope { stamp, group, trace, key, null_body, headers, types, properties: kept, .. } =
            envelope.unwrap_or_default();
        for (name, data_type) in types {
            if let Some(plain) = attributes.remove(&name) {
                attributes.insert(name, Attribute { data_type, ..plain });
            }
        }
        if stamp.expires_at.is_some() {
            properties.remove(EXPIRATION);
        }
        add_missing(&mut attributes, headers);
        add_missing(&mut properties, kept);
        let body = if null_body && body.is_empty() { Body::NULL } else { body.into() };
        Self { content: Content { body, attributes, properties, group, trace, key }, stamp }
    }

    /// Notes how it was routed to `queue`, unless that was directly, or an earlier route is known.
    pub(crate) fn routed(&mut self, exchange: &str, routing_key: &str, queue: &str) {
        let properties = &mut self.content.properties;
        let is_direct = exchange.is_empty() && routing_key == queue;
        if !is_direct && !properties.contains_key(ROUTING_KEY) {
            properties.insert(EXCHANGE.into(), Attribute::text(exchange));
            properties.insert(ROUTING_KEY.into(), Attribute::text(routing_key));
        }
    }
}

/// How often a quorum queue has had this message back unacknowledged.
pub(crate) fn returns_of(delivery: &lapin::message::Delivery) -> u32 {
    // On a first delivery, the header is the publisher's own.
    let headers = delivery.properties.headers().as_ref().filter(|_| delivery.redelivered);
    headers.and_then(|headers| number_in(headers, COUNT_HEADERS[0])).unwrap_or(0)
}

fn read_headers(headers: &FieldTable, has_envelope: bool) -> Attributes {
    let mut attributes = Attributes::new();
    for (name, value) in headers {
        let attribute = match name.as_str() {
            ENVELOPE_HEADER if has_envelope => None,
            name if COUNT_HEADERS.contains(&name) => None,
            name if is_death_header(name) => without_delays(name, value, headers).as_ref().map(to_attribute),
            _ => Some(to_attribute(value)),
        };
        if let Some(attribute) = attribute {
            attributes.push(name.to_string(), attribute);
        }
    }
    attributes
}

fn add_missing(attributes: &mut Attributes, more: Attributes) {
    if !more.is_empty() {
        // Of two with one name, the later is kept.
        *attributes = more.into_iter().chain(std::mem::take(attributes)).collect();
    }
}
