//! A Java properties file. Any part of it may be a password, even a line's key, so errors give line numbers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use java_properties::{LineContent, PropertiesIter};
use regex_lite::Regex;

/// Far above a bundle of every public authority.
const LARGEST_FILE: u64 = 4 << 20;

/// The properties that have yet to be dealt with.
pub(super) struct Properties(BTreeMap<String, Property>);

struct Property {
    line: usize,
    value: String,
}

impl Properties {
    pub(super) fn read(path: &str) -> Result<Self, String> {
        let bytes = read_file(path)?;
        let mut properties = BTreeMap::new();
        for line in PropertiesIter::new_with_encoding(&bytes[..], encoding_rs::UTF_8) {
            let line = line.map_err(|error| format!("it is not a properties file: {error}"))?;
            if let LineContent::KVPair(key, value) = line.content() {
                let property = Property { line: line.line_number(), value: value.trim().into() };
                properties.insert(key.to_ascii_lowercase(), property);
            }
        }
        if properties.is_empty() {
            return Err("it has no settings: fill it in, or take config= off the address".into());
        }
        Ok(Self(properties))
    }

    /// The value of `key`, with each `${env:NAME}` filled in. It may be empty.
    pub(super) fn take_even_empty(&mut self, key: &str) -> Result<Option<String>, String> {
        let Some(Property { value, .. }) = self.0.remove(key) else { return Ok(None) };
        if value.contains('\0') {
            return Err(format!("{key} holds a null character"));
        }
        fill_in(&value).map(Some).map_err(|problem| format!("{key} {problem}"))
    }

    /// Like [`take_even_empty`](Self::take_even_empty), but an empty value counts as none.
    pub(super) fn take(&mut self, key: &str) -> Result<Option<String>, String> {
        Ok(self.take_even_empty(key)?.filter(|value| !value.is_empty()))
    }

    /// The key and line of each that nobody has taken.
    pub(super) fn left(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|(key, property)| (key.as_str(), property.line))
    }
}

/// Kafka's notation for a value that is kept elsewhere is `${PROVIDER:KEY}`.
fn fill_in(value: &str) -> Result<String, String> {
    let mut filled = value.to_owned();
    for reference in Regex::new(r"\$\{(\w+):([^}]*)\}").expect("a valid pattern").captures_iter(value) {
        let (whole, [provider, name]) = reference.extract();
        if provider != "env" {
            return Err("uses a config provider that Backstop lacks: write the value, or ${env:NAME}".into());
        }
        let found = std::env::var(name).map_err(|_| format!("needs the variable {name}, which is not set"))?;
        filled = filled.replace(whole, &found);
    }
    Ok(filled)
}

pub(super) fn read_file(path: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("it cannot be read: {error}"))? as u64 {
        0..=LARGEST_FILE => Ok(bytes),
        _ => Err(format!("it is larger than {} MiB", LARGEST_FILE >> 20)),
    }
}
