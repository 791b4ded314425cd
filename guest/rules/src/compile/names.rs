//! Reads the names of rules, and keeps them apart.

use std::collections::HashMap;

use super::entry::{Entry, Result, line_at};
use super::files::Source;
use crate::format::STOCK_PREFIX;

pub(super) const MAX_NAME_BYTES: usize = 128;

/// The rule names taken so far, each with its file and its place there.
#[derive(Default)]
pub(super) struct Names<'a>(HashMap<String, (&'a Source, usize)>);

impl<'a> Names<'a> {
    pub(super) fn claim(&mut self, rule: &Entry<'_>, source: &'a Source) -> Result<String> {
        let (name, entry) = name_of(rule)?;
        if name.starts_with(STOCK_PREFIX) {
            return Err(entry
                .problem(format!("names that start with `{STOCK_PREFIX}` belong to the stock rules; choose another")));
        }
        let Some((first, at)) = self.0.insert(name.clone(), (source, entry.at())) else { return Ok(name) };
        let line = line_at(&first.text, at);
        let file = if first.path == source.path { String::new() } else { format!(" of {}", first.path.display()) };
        Err(entry.problem(format!("line {line}{file} already has a rule named `{name}`; give each rule its own name")))
    }
}

pub(super) fn name_of<'a>(rule: &Entry<'a>) -> Result<(String, Entry<'a>)> {
    let entry = rule.get("name").ok_or_else(|| {
        rule.problem("this rule has no name; add `name = \"…\"`, which logs and dead letters will show")
    })?;
    Ok((label(&entry)?, entry))
}

/// A name or version, as the contract allows them.
pub(super) fn label(entry: &Entry<'_>) -> Result<String> {
    let text = entry.scalar()?.trim().to_owned();
    if text.is_empty() || text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
        return Err(entry.problem(format!("`{}` must be one line of 1 to {MAX_NAME_BYTES} bytes", entry.key)));
    }
    Ok(text)
}
