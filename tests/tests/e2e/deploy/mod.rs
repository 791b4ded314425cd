//! The templates in deploy/, and what they rely on.

mod metrics;
mod permissions;
mod stack;

use std::collections::BTreeSet;
use std::path::Path;

use backstop_tests::repository;
use regex_lite::Regex;

/// The text of a file, or of every file under a folder.
fn read(path: impl AsRef<Path>) -> String {
    let path = repository().join(path);
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.map(|entry| read(entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())),
    }
}

/// What the first group of `pattern` matches anywhere in `text`. Finding nothing fails the test.
fn find_all(pattern: &str, text: &str) -> BTreeSet<String> {
    let found: BTreeSet<_> =
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}
