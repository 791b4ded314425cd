//! The templates in deploy/, and what they rely on.

mod check_event;
mod installation;
mod metrics;
mod pause_tags;
mod permissions;
mod redrive;
mod settings;
mod stack;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use backstop_tests::{Front, Language, Mapping, binary, command, example, peers, repository};
use regex_lite::Regex;

const PATIENCE: Duration = Duration::from_secs(60);

/// An account with the queue `orders`, its dead-letter queue and a correct mapping, and the queue's ARN.
fn account() -> (Front, String) {
    let front = Front::default();
    let (queue, _) = front.sqs().create_with_dlq("orders", 20);
    front.map(Mapping::new(&queue));
    (front, queue)
}

fn rust_function(front: &Front) -> Command {
    command(example("scripted"), front.endpoint())
}

/// A Python handler that fails on any event which is not from SQS, behind the wrapper.
fn wrapped_function(front: &Front) -> Command {
    let (python, wrapper) = (Language::Python, binary("backstop-wrap"));
    python.command(&peers(), &peers().join(python.folder()), "plain.handler", Some(&wrapper), front.endpoint())
}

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
