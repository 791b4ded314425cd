//! Lets fuzz/ reach the private parsers.

use std::collections::BTreeMap;

use backstop_engine::Attributes;
use lapin::BasicProperties;
use lapin::types::{FieldTable, ShortString};

use crate::foreign::Notice;
use crate::message::{Incoming, Stamp, properties_for_copy, properties_for_return, to_value};

const FRAME_BYTES: usize = 128 << 10;

/// Panics unless a message with these headers keeps its body and its attributes, in a copy and after a look.
/// An attribute's label gives the header's type.
pub fn check_headers(attributes: &Attributes) {
    let mut headers = FieldTable::default();
    for (name, attribute) in attributes {
        headers.insert(ShortString::truncated(name), to_value(attribute));
    }
    if let Some(notice) = Notice::read(&headers, "orders_error") {
        notice.failure.tidied();
    }
    let delivered = BasicProperties::default().with_headers(headers);
    let read = |properties: &BasicProperties| Incoming::new(b"body".into(), properties).content;
    let content = read(&delivered);
    assert_eq!(content.body.as_bytes(), b"body");

    let copied = properties_for_copy(&content, &Stamp::default(), FRAME_BYTES);
    let returned = properties_for_return(&delivered, &content.properties, None, FRAME_BYTES);
    for again in [copied, returned].iter().flatten().map(read) {
        assert_eq!(values(&again.attributes), values(&content.attributes));
    }
}

fn values(attributes: &Attributes) -> BTreeMap<&String, &[u8]> {
    attributes.iter().map(|(name, attribute)| (name, attribute.as_bytes())).collect()
}
