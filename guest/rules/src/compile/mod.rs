//! Compiles a rules file, with the stock rules behind it.

mod conditions;
mod entry;
mod link;
mod outcome;
mod schedule;
mod suggest;

use std::collections::HashMap;

use toml::de::DeTable;

use crate::format::Compiled;
use entry::{Entry, Problem, Result};
use link::{Draft, Linked};
use schedule::Defaults;

/// The stock rules, in the rule language.
pub const STOCK_RULES: &str = include_str!("../../stock.toml");
/// The size of the largest rules file that compiles.
pub const MAX_FILE_BYTES: usize = 4 << 20;

const MAX_RULES: usize = 10_000;
const MAX_NAME_BYTES: usize = 128;
const STOCK_PREFIX: &str = "stock/";
const TOP_LEVEL_KEYS: &[&str] = &["name", "version", "defaults", "rule", "redrive"];

/// What is wrong with a rules file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct CompileError {
    /// The line, from 1.
    pub line: usize,
    /// The fault and its cure.
    pub message: String,
}

/// Compiles rules into the settings of the stock component. An empty text gives the stock policy itself.
pub fn compile(text: &str) -> std::result::Result<Vec<u8>, CompileError> {
    compile_named(text, if text.is_empty() { "stock" } else { "rules" })
}

/// As [`compile`], with the name that the policy gets unless the text gives one.
pub fn compile_named(text: &str, name: &str) -> std::result::Result<Vec<u8>, CompileError> {
    compile_file(text, &name[..name.floor_char_boundary(MAX_NAME_BYTES)]).map_err(|Problem { at, message }| {
        let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        CompileError { line, message }
    })
}

fn compile_file(text: &str, default_name: &str) -> Result<Vec<u8>> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Problem { at: 0, message: format!("a rules file can be at most {} MiB", MAX_FILE_BYTES >> 20) });
    }
    let (own, stock) = (parse(text)?, parse(STOCK_RULES)?);
    let (own, stock) = (Entry::root(&own), Entry::root(&stock));
    own.check_keys(TOP_LEVEL_KEYS, "at the top of the file")?;

    let defaults = Defaults::read(&[&stock, &own])?;
    let mut names = Names { text, seen: HashMap::new() };
    let mut rules = drafts(&own, "rule", |rule| outcome::rule(rule, names.claim(rule)?, &defaults))?;
    let redrives = drafts(&own, "redrive", |rule| outcome::redrive(rule, names.claim(rule)?))?;
    rules.extend(drafts(&stock, "rule", |rule| outcome::rule(rule, name_of(rule)?.0, &defaults))?);

    let label = |key| own.get(key).map(|entry| label(&entry)).transpose();
    let (name, version) = (label("name")?, label("version")?);
    let (rules, redrives) = (Linked::new(rules), Linked::new(redrives));
    let compiled = Compiled {
        name: name.as_deref().unwrap_or(default_name),
        version: version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION")),
        classify: rules.table(),
        redrive: redrives.table(),
    };
    Ok(compiled.encode())
}

fn parse(text: &str) -> Result<toml::Spanned<toml::de::DeValue<'_>>> {
    match DeTable::parse(text) {
        Ok(table) => Ok(toml::Spanned::new(0..0, toml::de::DeValue::Table(table.into_inner()))),
        Err(error) => {
            let at = error.span().map_or(0, |span| span.start);
            Err(Problem {
                at,
                message: suggest::for_syntax(error.message(), text.split_at(text.floor_char_boundary(at))),
            })
        }
    }
}

fn drafts<O>(
    file: &Entry<'_>,
    key: &str,
    mut read: impl FnMut(&Entry<'_>) -> Result<Draft<O>>,
) -> Result<Vec<Draft<O>>> {
    let tables = file.get(key).map(|entry| entry.tables()).transpose()?.unwrap_or_default();
    if let Some(extra) = tables.get(MAX_RULES) {
        return Err(extra.problem(format!(
            "a file can hold at most {MAX_RULES} [[{key}]] tables; give a rule a list of values instead"
        )));
    }
    let mut drafts: Vec<Draft<O>> = Vec::with_capacity(tables.len());
    for table in &tables {
        if let Some(previous) = drafts.last().filter(|previous| previous.conditions.is_empty()) {
            let name = &previous.name;
            return Err(table.problem(format!(
                "no message can reach this rule: `{name}`, above it, has no condition; move that rule last"
            )));
        }
        drafts.push(read(table)?);
    }
    Ok(drafts)
}

/// The rule names taken so far, and where.
struct Names<'a> {
    text: &'a str,
    seen: HashMap<String, usize>,
}

impl Names<'_> {
    fn claim(&mut self, rule: &Entry<'_>) -> Result<String> {
        let (name, entry) = name_of(rule)?;
        if name.starts_with(STOCK_PREFIX) {
            return Err(entry
                .problem(format!("names that start with `{STOCK_PREFIX}` belong to the stock rules; choose another")));
        }
        if let Some(first) = self.seen.insert(name.clone(), entry.at()) {
            let line = self.text[..first].matches('\n').count() + 1;
            return Err(
                entry.problem(format!("line {line} already has a rule named `{name}`; give each rule its own name"))
            );
        }
        Ok(name)
    }
}

fn name_of<'a>(rule: &Entry<'a>) -> Result<(String, Entry<'a>)> {
    let entry = rule.get("name").ok_or_else(|| {
        rule.problem("this rule has no name; add `name = \"…\"`, which logs and dead letters will show")
    })?;
    Ok((label(&entry)?, entry))
}

/// A name or version, as the contract allows them.
fn label(entry: &Entry<'_>) -> Result<String> {
    let text = entry.scalar()?.trim().to_owned();
    if text.is_empty() || text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
        return Err(entry.problem(format!("`{}` must be one line of 1 to {MAX_NAME_BYTES} bytes", entry.key)));
    }
    Ok(text)
}
