//! A message's body.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::as_base64;

/// Any bytes, or null. It reads as text, in which bytes that are not UTF-8 show as U+FFFD.
///
/// ```
/// # use backstop_engine::Body;
/// let body = Body::from(vec![b'a', 0xFF]);
/// assert_eq!((body.as_bytes(), body.as_text(), body.lossy()), (&b"a\xFF"[..], None, "a\u{FFFD}"));
/// assert_ne!(Body::NULL, Body::from(""));
/// ```
#[derive(Clone, Debug)]
pub struct Body(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Null,
    Text(String),
    Bytes(Box<(Vec<u8>, OnceLock<String>)>),
}

impl Body {
    /// No body at all, such as a Kafka tombstone's.
    pub const NULL: Self = Self(Kind::Null);

    /// Whether it is null, which is not the same as empty.
    pub fn is_null(&self) -> bool {
        matches!(self.0, Kind::Null)
    }

    /// Its exact bytes. A null body has none.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Kind::Null => &[],
            Kind::Text(text) => text.as_bytes(),
            Kind::Bytes(bytes) => &bytes.0,
        }
    }

    /// Its text, unless it is null or not UTF-8.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0 {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Text to show or to search. It is exact only if [`as_text`](Self::as_text) gives some.
    pub fn lossy(&self) -> &str {
        match &self.0 {
            Kind::Null => "",
            Kind::Text(text) => text,
            Kind::Bytes(bytes) => bytes.1.get_or_init(|| String::from_utf8_lossy(&bytes.0).into_owned()),
        }
    }

    /// How many bytes it has.
    pub fn len(&self) -> usize {
        self.as_bytes().len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Default for Body {
    fn default() -> Self {
        String::new().into()
    }
}

impl Deref for Body {
    type Target = str;

    fn deref(&self) -> &str {
        self.lossy()
    }
}

impl fmt::Display for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.lossy())
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self(Kind::Text(text))
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Self(Kind::Bytes(Box::new((error.into_bytes(), OnceLock::new())))), Self::from)
    }
}

impl From<Option<Vec<u8>>> for Body {
    fn from(bytes: Option<Vec<u8>>) -> Self {
        bytes.map_or(Self::NULL, Self::from)
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.is_null() == other.is_null() && self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Body {}

impl PartialEq<&str> for Body {
    fn eq(&self, text: &&str) -> bool {
        self.as_text() == Some(text)
    }
}

impl PartialEq<String> for Body {
    fn eq(&self, text: &String) -> bool {
        self.as_text() == Some(text)
    }
}

/// In JSON, a body is a string, null, or `{"base64": …}`.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(Option<String>),
    Bytes {
        #[serde(with = "as_base64")]
        base64: Vec<u8>,
    },
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Kind::Bytes(bytes) => Stored::Bytes { base64: bytes.0.clone() }.serialize(serializer),
            _ => self.as_text().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.map_or(Self::NULL, Self::from),
            Stored::Bytes { base64 } => base64.into(),
        })
    }
}
