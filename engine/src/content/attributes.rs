//! A message's attributes, which other brokers call headers.

use std::collections::BTreeMap;
use std::ops::Index;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::as_base64;

/// One message attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    /// `String`, `Number` or `Binary`, with an optional `.label`.
    #[serde(rename = "type")]
    pub data_type: String,
    /// Its value.
    #[serde(flatten)]
    pub value: AttributeValue,
}

/// The value of an attribute. Numbers are text, as they are in SQS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttributeValue {
    /// Of a `String` or `Number` attribute.
    Text(String),
    /// Of a `Binary` attribute. Base64 in JSON.
    Binary(#[serde(with = "as_base64")] Vec<u8>),
    /// No value, which some brokers tell from an empty one.
    Null,
}

impl Attribute {
    /// A `String` attribute.
    pub fn text(value: impl Into<String>) -> Self {
        Self { data_type: "String".into(), value: AttributeValue::Text(value.into()) }
    }

    /// A `Binary` attribute.
    pub fn binary(value: impl Into<Vec<u8>>) -> Self {
        Self { data_type: "Binary".into(), value: AttributeValue::Binary(value.into()) }
    }

    /// An attribute as SQS spells it: the type says which of the two values counts.
    pub fn from_parts(data_type: String, text: Option<String>, binary: Option<Vec<u8>>) -> Self {
        let value = match data_type.starts_with("Binary") {
            true => AttributeValue::Binary(binary.unwrap_or_default()),
            false => AttributeValue::Text(text.unwrap_or_default()),
        };
        Self { data_type, value }
    }

    /// The value, if it is text.
    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            AttributeValue::Text(text) => Some(text),
            AttributeValue::Binary(_) | AttributeValue::Null => None,
        }
    }

    /// The value's bytes, whichever kind it is.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.value {
            AttributeValue::Text(text) => text.as_bytes(),
            AttributeValue::Binary(bytes) => bytes,
            AttributeValue::Null => &[],
        }
    }

    /// What it adds to the size of a message, under this name.
    pub(crate) fn size(&self, name: &str) -> usize {
        name.len() + self.data_type.len() + self.as_bytes().len()
    }
}

/// Named values, in order. It works as a map sorted by name, unless [`push`](Self::push) is used to
/// keep a producer's own order and repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes(Vec<(String, Attribute)>);

impl Attributes {
    /// None.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds one at the end, even if its name is taken.
    pub fn push(&mut self, name: String, attribute: Attribute) {
        self.0.push((name, attribute));
    }

    /// Sets the last value of this name.
    pub fn insert(&mut self, name: String, attribute: Attribute) {
        match self.place_of(&name) {
            Some(place) => self.0[place].1 = attribute,
            None if self.is_map() => {
                self.0.insert(self.0.partition_point(|(other, _)| *other < name), (name, attribute))
            }
            None => self.push(name, attribute),
        }
    }

    /// The last value of this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.place_of(name).map(|place| &self.0[place].1)
    }

    /// Whether any has this name.
    pub fn contains_key(&self, name: &str) -> bool {
        self.place_of(name).is_some()
    }

    /// Takes out the last value of this name.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        self.place_of(name).map(|place| self.0.remove(place).1)
    }

    /// Keeps only those that `keep` picks.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Attribute) -> bool) {
        self.0.retain(|(name, attribute)| keep(name, attribute));
    }

    /// Each name and value.
    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    /// Each name.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.iter().map(|(name, _)| name)
    }

    /// Each value.
    pub fn values(&self) -> impl Iterator<Item = &Attribute> {
        self.iter().map(|(_, attribute)| attribute)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a map would hold them exactly: in the order of their names, with no repeats.
    pub fn is_map(&self) -> bool {
        self.0.is_sorted_by(|(one, _), (next, _)| one < next)
    }

    pub(crate) fn size(&self) -> usize {
        self.iter().map(|(name, attribute)| attribute.size(name)).sum()
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.0.iter().rposition(|(other, _)| other == name)
    }
}

impl Index<&str> for Attributes {
    type Output = Attribute;

    fn index(&self, name: &str) -> &Attribute {
        self.get(name).expect("there is no attribute of that name")
    }
}

impl FromIterator<(String, Attribute)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (String, Attribute)>>(pairs: I) -> Self {
        BTreeMap::from_iter(pairs).into()
    }
}

impl From<BTreeMap<String, Attribute>> for Attributes {
    fn from(map: BTreeMap<String, Attribute>) -> Self {
        Self(map.into_iter().collect())
    }
}

impl<const N: usize> From<[(String, Attribute); N]> for Attributes {
    fn from(pairs: [(String, Attribute); N]) -> Self {
        pairs.into_iter().collect()
    }
}

impl Extend<(String, Attribute)> for Attributes {
    fn extend<I: IntoIterator<Item = (String, Attribute)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(name, attribute)| self.insert(name, attribute));
    }
}

impl IntoIterator for Attributes {
    type Item = (String, Attribute);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Attributes {
    type Item = (&'a String, &'a Attribute);
    type IntoIter =
        std::iter::Map<std::slice::Iter<'a, (String, Attribute)>, fn(&'a (String, Attribute)) -> Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().map(|(name, attribute)| (name, attribute))
    }
}

/// In JSON they are an object if that holds them exactly, and otherwise a list of pairs.
impl Serialize for Attributes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_map() { serializer.collect_map(self) } else { serializer.collect_seq(self) }
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "attributes, each with a type and a text or binary value")]
        enum Stored {
            Map(BTreeMap<String, Attribute>),
            List(Vec<(String, Attribute)>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Map(map) => map.into(),
            Stored::List(pairs) => Self(pairs),
        })
    }
}
