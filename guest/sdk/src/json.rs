//! Reads a JSON text in place, opening only the objects and arrays that a lookup passes through.
//!
//! Building a whole tree for a 1 MiB body would spend most of a call's fuel.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A text that may be JSON. If it is not, it has no members.
#[derive(Debug)]
pub(crate) struct Document<'a> {
    pub text: Cow<'a, str>,
    root: Node,
}

/// Where a value and its name lie in a document. An array's elements have empty names.
#[derive(Debug)]
struct Node {
    name: Range<usize>,
    value: Range<usize>,
    children: OnceCell<Vec<Node>>,
}

impl<'a> Document<'a> {
    pub(crate) fn new(text: Cow<'a, str>) -> Self {
        Self { root: Node::new(&text, &text[..0], text.trim_ascii()), text }
    }

    pub(crate) fn root(&self) -> Value<'_> {
        Value { document: &self.text, node: &self.root }
    }
}

impl Node {
    fn new(document: &str, name: &str, value: &str) -> Self {
        let position = |part: &str| {
            let start = part.as_ptr().addr() - document.as_ptr().addr();
            start..start + part.len()
        };
        Self { name: position(name), value: position(value), children: OnceCell::new() }
    }
}

/// One value in a [`Document`].
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    document: &'a str,
    node: &'a Node,
}

impl<'a> Value<'a> {
    /// As written.
    pub(crate) fn json(self) -> &'a str {
        &self.document[self.node.value.clone()]
    }

    /// A string without its quotes and escapes, or any other value as written. `null` has no text.
    pub(crate) fn text(self) -> Option<Cow<'a, str>> {
        Some(self.json()).filter(|json| *json != "null").and_then(unquoted)
    }

    /// The document with other JSON in this value's place.
    pub(crate) fn replaced(self, json: &str) -> String {
        [&self.document[..self.node.value.start], json, &self.document[self.node.value.end..]].concat()
    }

    /// The member of an object. Its name must be written without escapes.
    pub(crate) fn member(self, name: &str) -> Option<Self> {
        let is_named = |node: &Node| {
            node.name.len() == name.len() + 2 && self.document.get(node.name.start + 1..node.name.end - 1) == Some(name)
        };
        self.children().find(|child| is_named(child.node))
    }

    /// Visits each value at a dotted path. An array stands for all its elements unless the path gives an index.
    pub(crate) fn select(self, path: Option<&str>, visit: &mut dyn FnMut(Self)) {
        if !self.json().starts_with('[') {
            return self.select_member(path, visit);
        }
        let step = path.unwrap_or_default();
        let (step, rest) = step.split_once('.').map_or((step, None), |(step, rest)| (step, Some(rest)));
        match step.parse() {
            Ok(index) => self.children().nth(index).into_iter().for_each(|element| element.select(rest, visit)),
            Err(_) => self.children().for_each(|element| element.select_member(path, visit)),
        }
    }

    fn select_member(self, path: Option<&str>, visit: &mut dyn FnMut(Self)) {
        let Some(path) = path else { return visit(self) };
        // Comparing whole names, rather than splitting the path, also finds names that contain dots.
        let could_match = |member: &Self| {
            let initial = self.document.as_bytes().get(member.node.name.start + 1);
            initial == path.as_bytes().first() || initial == Some(&b'\\')
        };
        for member in self.children().filter(could_match) {
            let Some(name) = unquoted(&self.document[member.node.name.clone()]) else { continue };
            match path.strip_prefix(name.as_ref()) {
                Some("") => member.select(None, visit),
                Some(rest) if rest.starts_with('.') => member.select(Some(&rest[1..]), visit),
                _ => {}
            }
        }
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let children = self.node.children.get_or_init(|| {
            let mut reader = serde_json::Deserializer::from_str(self.json());
            let children = match self.json().as_bytes().first() {
                Some(b'{') => reader.deserialize_map(Children(self.document)),
                Some(b'[') => reader.deserialize_seq(Children(self.document)),
                _ => return Vec::new(),
            };
            children.ok().filter(|_| reader.end().is_ok()).unwrap_or_default()
        });
        children.iter().map(move |node| Self { node, ..self })
    }
}

fn unquoted(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes() {
        [] => None,
        [b'"', inside @ .., b'"'] if inside.iter().all(|byte| *byte != b'\\') => Some(json[1..json.len() - 1].into()),
        [b'"', ..] => serde_json::from_str(json).ok().map(Cow::Owned),
        _ => Some(json.into()),
    }
}

/// Collects the children of a value in this document.
struct Children<'a>(&'a str);

impl<'a> Visitor<'a> for Children<'a> {
    type Value = Vec<Node>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            members.push(Node::new(self.0, name.get(), value.get()));
        }
        Ok(members)
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut sequence: S) -> Result<Self::Value, S::Error> {
        let mut elements = Vec::new();
        while let Some(value) = sequence.next_element::<&RawValue>()? {
            elements.push(Node::new(self.0, &self.0[..0], value.get()));
        }
        Ok(elements)
    }
}
