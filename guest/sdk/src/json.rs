//! Reads parts of a JSON text in place. Building a tree for a 1 MiB body would spend most of a call's fuel.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A JSON string, borrowed unless it holds escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The name and JSON text of an object's member, or an array's element with no name.
pub(crate) type Child<'a> = (Cow<'a, str>, &'a str);

struct Children;

impl<'a> Visitor<'a> for Children {
    type Value = Vec<Child<'a>>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut members = Vec::with_capacity(8);
        while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
            members.push((name, value.get()));
        }
        Ok(members)
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut sequence: S) -> Result<Self::Value, S::Error> {
        let mut elements = Vec::new();
        while let Some(value) = sequence.next_element::<&RawValue>()? {
            elements.push((Cow::Borrowed(""), value.get()));
        }
        Ok(elements)
    }
}

/// The children of an object or array. Anything else, or broken JSON, has none.
pub(crate) fn children(json: &str) -> Vec<Child<'_>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let children = match json.trim_ascii_start().as_bytes().first() {
        Some(b'{') => reader.deserialize_map(Children),
        Some(b'[') => reader.deserialize_seq(Children),
        _ => return Vec::new(),
    };
    children.ok().filter(|_| reader.end().is_ok()).unwrap_or_default()
}

/// The JSON text of the member with this name.
pub(crate) fn member<'a>(members: &[Child<'a>], name: &str) -> Option<&'a str> {
    members.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
}

/// A string without its quotes and escapes, or any other value as written. `null` is no value.
pub(crate) fn text(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'"' => serde_json::from_str(json).ok().map(|Text(text)| text),
        b'n' => None,
        _ => Some(json.into()),
    }
}

/// Adds the JSON text of each value at a dotted path below an object with these members.
pub(crate) fn select<'a>(members: &[Child<'a>], path: &str, found: &mut Vec<&'a str>) {
    // Comparing whole names, rather than splitting the path, also finds names that contain dots.
    for (name, value) in members {
        match path.strip_prefix(name.as_ref()) {
            Some("") => select_in(value, None, found),
            Some(rest) if rest.starts_with('.') => select_in(value, Some(&rest[1..]), found),
            _ => {}
        }
    }
}

/// As [`select`], below any value. An array stands for all its elements unless the path gives an index.
pub(crate) fn select_in<'a>(json: &'a str, path: Option<&str>, found: &mut Vec<&'a str>) {
    if !json.starts_with('[') {
        return select_in_element(json, path, found);
    }
    let elements = children(json);
    let (step, rest) = path.map_or(("", None), |path| path.split_once('.').map_or((path, None), |(a, b)| (a, Some(b))));
    match step.parse::<usize>() {
        Ok(index) => elements.get(index).into_iter().for_each(|(_, element)| select_in(element, rest, found)),
        Err(_) => elements.iter().for_each(|(_, element)| select_in_element(element, path, found)),
    }
}

fn select_in_element<'a>(json: &'a str, path: Option<&str>, found: &mut Vec<&'a str>) {
    match path {
        None => found.push(json),
        Some(path) if json.starts_with('{') => select(&children(json), path, found),
        Some(_) => {}
    }
}

/// Where `part`, which is a slice of `whole`, lies in it.
pub(crate) fn position(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// `whole` with `part`, which is a slice of it, replaced.
pub(crate) fn splice(whole: &str, part: &str, replacement: &str) -> String {
    let mut spliced = whole.to_owned();
    spliced.replace_range(position(whole, part), replacement);
    spliced
}
