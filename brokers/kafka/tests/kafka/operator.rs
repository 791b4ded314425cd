//! Someone with `backstop` on a machine of their own.

use std::path::PathBuf;
use std::process::{Command, Output};

use backstop_tests::{backstop, free_port};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Operator(TempDir);

impl Operator {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Commands run in the folder that holds this.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `line` is split at its spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = backstop(&format!("http://127.0.0.1:{}", free_port()));
        command.current_dir(&self.0).env("HOME", self.0.path()).env("XDG_STATE_HOME", self.file("state"));
        command.args(line.split(' '));
        command
    }

    pub(crate) fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// What a command prints with `--json`, having exited with `status`.
    #[track_caller]
    pub(crate) fn json(&self, status: i32, line: &str) -> Value {
        let output = self.run(&format!("{line} --json"));
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The rows of `dlq list`.
    #[track_caller]
    pub(crate) fn list(&self, arguments: &str) -> Vec<Value> {
        self.json(0, &format!("dlq list {arguments}"))["messages"].as_array().unwrap().clone()
    }

    /// Each cause's count and error, largest first.
    #[track_caller]
    pub(crate) fn causes(&self, queue: &str) -> Vec<String> {
        let summary = self.json(0, &format!("dlq summary {queue}"));
        let line = |cause: &Value| format!("{} {}", cause["count"], cause["error"].as_str().unwrap());
        summary["causes"].as_array().unwrap().iter().map(line).collect()
    }
}
