//! The handlers in tests/fixtures/compared.

use std::os::unix::fs::symlink;
use std::time::Duration;

use backstop_tests::{Language, peers, repository};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handler {
    /// For choosing cells.
    pub(super) name: &'static str,
    /// For the table.
    pub(super) title: &'static str,
    pub(super) language: Language,
    pub(super) entry: &'static str,
    /// How long the dependency takes over each record.
    pub(super) takes: Duration,
}

const fn handler(name: &'static str, title: &'static str, language: Language, entry: &'static str) -> Handler {
    Handler { name, title, language, entry, takes: Duration::from_millis(100) }
}

pub(super) const LOOPS: Handler = handler("loops", "Loops and throws", Language::Python, "by_hand.loops");
pub(super) const AT_ONCE: Handler = handler("at-once", "Runs records at once", Language::Node, "at_once.handler");
pub(super) const WRITES_OUTPUT: Handler =
    handler("output", "One output for each request id", Language::Python, "by_hand.writes_output");
pub(super) const LISTS_FAILURES: Handler =
    handler("lists", "Lists failures with no error", Language::Python, "by_hand.lists_failures");
pub(super) const MANAGES_VISIBILITY: Handler =
    handler("visibility", "Manages visibility itself", Language::Python, "by_hand.manages_visibility");
pub(super) const FORGETS_TO_AWAIT: Handler =
    handler("stray", "Leaves a promise unawaited", Language::Node, "stray.handler");

/// Those that meet every kind of traffic.
pub(super) const COMPARED: [Handler; 9] = [
    LOOPS,
    AT_ONCE,
    WRITES_OUTPUT,
    LISTS_FAILURES,
    MANAGES_VISIBILITY,
    // A batch of ten takes 28 of the function's 30 seconds.
    Handler { name: "slow", title: "Near its timeout", takes: Duration::from_millis(2800), ..LOOPS },
    handler("powertools-python", "Powertools for Python", Language::Python, "with_powertools.handler"),
    handler("powertools-node", "Powertools for Node", Language::Node, "with_powertools.handler"),
    handler("middy", "middy", Language::Node, "with_middy.handler"),
];

/// A function's folder: the handlers, beside the packages that Node's import.
pub(super) fn package() -> TempDir {
    let folder = TempDir::new().unwrap();
    for file in repository().join("tests/fixtures/compared").read_dir().unwrap() {
        let file = file.unwrap();
        std::fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    symlink(peers().join("node/node_modules"), folder.path().join("node_modules")).unwrap();
    folder
}
