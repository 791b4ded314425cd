//! A folder with a queue in it, and a worker that runs there.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use backstop_embedded::Embedded;
use backstop_engine::Delivery;
use backstop_tests::{command, no_aws, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Folder(TempDir);

/// It is killed if it is dropped.
pub(crate) struct Running<'a>(Child, &'a Folder);

impl Folder {
    pub(crate) fn with_input(input: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("in", input);
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn backstop(&self, aws: &str, words: &str) -> Command {
        let mut backstop = command(env!("CARGO_BIN_EXE_backstop"), aws);
        backstop.current_dir(&self.0).arg("--json").args(words.split_whitespace());
        backstop
    }

    /// A run of the input on an embedded queue.
    pub(crate) fn trial(&self, flags: &str) -> Command {
        self.backstop(no_aws(), &format!("run q.db -i in --skip-waits -v {flags}"))
    }

    pub(crate) fn start(&self, command: &mut Command) -> Running<'_> {
        let file = |name| File::create(self.path(name)).unwrap();
        Running(command.stdout(file("summary")).stderr(file("log")).spawn().unwrap(), self)
    }

    pub(crate) fn events(&self, name: &str) -> Vec<Value> {
        let log = self.read("log");
        log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).filter(|l| l["event"] == name).collect()
    }

    pub(crate) fn await_event(&self, name: &str) -> Value {
        wait_until(name, || !self.events(name).is_empty());
        self.events(name).remove(0)
    }

    pub(crate) fn messages(&self, queue: &str) -> Vec<Delivery> {
        Embedded::open(&self.path("q.db")).unwrap().browse(queue, 0).unwrap().0
    }
}

impl Running<'_> {
    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub(crate) fn status(&mut self) -> ExitStatus {
        wait_until("the worker ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }

    pub(crate) fn summary(mut self) -> Value {
        self.status();
        serde_json::from_str(&self.1.read("summary")).unwrap_or_else(|_| panic!("{}", self.1.read("log")))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub(crate) fn numbers(count: usize) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

/// These fields of a summary.
pub(crate) fn figures<const N: usize>(summary: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| summary[name].as_u64().unwrap_or_else(|| panic!("{summary}")))
}
