//! `backstop-wrap` in front of AWS's own runtime clients.

mod auto;
mod errors;
mod local;
mod observe;
mod outcomes;
mod pass_through;
mod restarts;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use backstop_engine::{Content, Context, Message};
use backstop_tests::{Front, Function, Language, Mapping, Outcome, binary, peers, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(60);

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/wrapped")
}

fn fine(id: &str) -> Value {
    json!({ "id": id })
}

fn invalid(id: &str) -> Value {
    json!({ "id": id, "fail": { "type": "ValidationError", "message": "quantity must be positive" } })
}

fn slow(id: &str) -> Value {
    json!({ "id": id, "fail": { "type": "TimeoutError", "message": "timed out" } })
}

/// A queue with a dead-letter queue and a correct mapping.
struct Scene {
    front: Front,
    queue: String,
    dlq: String,
    folder: TempDir,
}

impl Scene {
    fn new(name: &str, max_receives: u32) -> Self {
        let front = Front::default();
        let (queue, dlq) = front.sqs().create_with_dlq(name, max_receives);
        front.map(Mapping::new(&queue));
        Self { front, queue, dlq, folder: TempDir::new().unwrap() }
    }

    fn standard() -> Self {
        Self::new("orders", 10)
    }

    fn wrapped(&self, language: Language, root: &Path, handler: &str) -> Command {
        let mut command =
            language.command(&peers(), root, handler, Some(&binary("backstop-wrap")), self.front.endpoint());
        command.env("BROKEN_FLAG", self.broken_flag()).env("SCRIPTED_LOG", self.calls_file());
        command.env("BACKSTOP_QUICK_RETRIES", "0");
        command
    }

    /// One of the benchmarks' handlers, which obey the same bodies as `scripted`.
    fn scripted(&self, language: Language, module: &str) -> Command {
        self.wrapped(language, &peers().join(language.folder()), &format!("{module}.handler"))
    }

    fn unruly(&self, language: Language) -> Command {
        self.wrapped(language, &fixtures(), "unruly.handler")
    }

    fn unruly_by_record(&self, language: Language) -> Command {
        let mut command = self.unruly(language);
        command.env("BACKSTOP_MODE", "record");
        command
    }

    /// While this file exists, the unruly handlers cannot be loaded.
    fn broken_flag(&self) -> PathBuf {
        self.folder.path().join("broken")
    }

    fn calls_file(&self) -> PathBuf {
        self.folder.path().join("calls")
    }

    /// The ids that the scripted handlers have run.
    fn calls(&self) -> Vec<String> {
        std::fs::read_to_string(self.calls_file()).unwrap().lines().map(Into::into).collect()
    }

    fn send(&self, bodies: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        let put = |body: String| self.front.sqs().put(&self.queue, Content::new(body)).unwrap();
        bodies.into_iter().map(|body| put(body.to_string())).collect()
    }

    fn deliver_within(&self, function: &Function, timeout: Duration) -> Outcome {
        let sqs = self.front.sqs();
        function.deliver(sqs, &self.queue, &sqs.take(&self.queue, 10), timeout)
    }

    fn deliver(&self, function: &Function) -> Outcome {
        self.deliver_within(function, TIMEOUT)
    }

    fn skip_to_next_delivery(&self) {
        self.front.sqs().skip(self.front.sqs().ready_in(&self.queue).unwrap());
    }

    fn dead_letters(&self) -> Vec<Context> {
        let stored = self.front.sqs().peek(&self.dlq).into_iter();
        stored.map(|stored| *Message::open("dlq", stored.delivery).context.unwrap()).collect()
    }
}

/// The JSON lines of the log that have this key.
fn lines_with(outcome: &Outcome, key: &str) -> Vec<Value> {
    outcome.json_logs().into_iter().filter(|line| line.get(key).is_some()).collect()
}

/// The ids of the messages that were blamed for a failure, with each one's error type.
fn blamed(outcome: &Outcome) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let decisions = lines_with(outcome, "error_type").into_iter().filter(|line| line["event"] == "decision");
    decisions.map(|line| (text(&line["id"]), text(&line["error_type"]))).collect()
}
