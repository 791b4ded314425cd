//! Reads a message's queue, attributes and body.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::{AttributeValue, Layers, Message};

impl Message {
    /// The last part of its source's ARN, URL or path.
    pub fn queue_name(&self) -> &str {
        let separator = self.source.bytes().rposition(|byte| matches!(byte, b':' | b'/' | b'#'));
        &self.source[separator.map_or(0, |at| at + 1)..]
    }

    /// The value of a `String` or `Number` attribute.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        match &self.attributes.iter().find(|attribute| attribute.name == name)?.value {
            AttributeValue::Text(text) => Some(text),
            AttributeValue::Binary(_) => None,
        }
    }

    /// The body without a byte-order mark, if it is UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.body).ok().map(|text| text.trim_start_matches('\u{FEFF}'))
    }

    /// Opens the body's envelopes. Keep the result to look up several fields.
    pub fn layers(&self) -> Layers<'_> {
        Layers::of(self.text().unwrap_or_default())
    }

    /// The first of the [`fields`](Layers::fields) at a dotted path, looking through envelopes.
    ///
    /// ```
    /// # use backstop_policy::testing::{Case, sns};
    /// let message = Case::new("", "").body(sns(r#"{"customer": {"tier": "gold"}}"#)).message;
    /// assert_eq!(message.field("customer.tier").as_deref(), Some("gold"));
    /// ```
    pub fn field(&self, path: &str) -> Option<String> {
        self.layers().fields(path).into_iter().next().map(Cow::into_owned)
    }

    /// Parses what the producer sent, inside any SNS and EventBridge envelopes.
    pub fn payload<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.layers().payload())
    }

    /// The body with another payload. The rest of each envelope stays byte for byte.
    pub fn with_payload(&self, payload: &str) -> String {
        self.layers().with_payload(payload)
    }
}
