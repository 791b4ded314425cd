//! The functions that are compared, each with queues of its own.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use backstop_engine::{Delivery, Outgoing};
use backstop_sim::{QueueSpec, Sqs};
use backstop_tests::{Front, Function, Language, Mapping, command};
use tempfile::TempDir;

use crate::Bench;

/// The functions' timeout.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Backstop,
    Bare,
    /// With the name of a module in bench/peers/python.
    Python(&'static str),
    /// With the name of a module in bench/peers/node.
    Node(&'static str),
}

impl Side {
    pub(crate) const ALL: [Self; 4] = [Self::Backstop, Self::Bare, Self::Python("batch"), Self::Node("batch")];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Backstop => "Backstop",
            Self::Bare => "Bare Rust",
            Self::Python(_) => "Powertools Python",
            Self::Node(_) => "Powertools Node",
        }
    }

    /// The columns of a table that compares `sides`.
    pub(crate) fn columns(first: &'static str, sides: &[Self]) -> Vec<&'static str> {
        [first].into_iter().chain(sides.iter().map(|side| side.name())).collect()
    }

    /// Its command. Python and Node are run by `wrapper` if there is one.
    pub(crate) fn command(self, bench: &Bench, stage: &Stage, wrapper: Option<&Path>) -> Command {
        let endpoint = stage.front.endpoint();
        let managed = |language: Language, module: &str| {
            let root = bench.peers.join(language.folder());
            language.command(&bench.peers, &root, &format!("{module}.handler"), wrapper, endpoint)
        };
        let mut command = match self {
            Self::Backstop => command(bench.packaged("scripted"), endpoint),
            Self::Bare => command(bench.peers.join("bare/release/bare"), endpoint),
            Self::Python(module) => managed(Language::Python, module),
            Self::Node(module) => managed(Language::Node, module),
        };
        command
            .env("DLQ_URL", stage.front.url(&stage.dlq))
            // A new sandbox has nothing cached.
            .envs(["HOME", "TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, stage.folder.path())));
        command
    }

    pub(crate) fn start(self, bench: &Bench, stage: &Stage) -> Function {
        Function::start_unconfined(&mut self.command(bench, stage, None))
    }
}

/// A queue with a dead-letter queue, five receives and a correct mapping, and an empty folder.
pub(crate) struct Stage {
    pub(crate) front: Front,
    pub(crate) queue: String,
    pub(crate) dlq: String,
    pub(crate) folder: TempDir,
}

impl Stage {
    pub(crate) fn new(fifo: bool) -> Self {
        let front = Front::default();
        front.sqs().stop_logging();
        let name = if fifo { "orders.fifo" } else { "orders" };
        let spec = QueueSpec { visibility: TIMEOUT * 6, in_flight_limit: usize::MAX, ..QueueSpec::new(name) };
        let (queue, dlq) = front.sqs().create_with_dlq(spec, 5);
        front.map(Mapping::new(&queue));
        Self { front, queue, dlq, folder: TempDir::new().expect("a temporary folder") }
    }

    pub(crate) fn sqs(&self) -> &Sqs {
        self.front.sqs()
    }

    /// Sends messages and receives them as one batch. Whatever was on the queue is deleted first.
    pub(crate) fn batch(&self, messages: impl IntoIterator<Item = Outgoing>) -> Vec<Delivery> {
        // Creating a queue that exists replaces it.
        self.sqs().create(self.sqs().spec(&self.queue).expect("the queue exists"));
        for message in messages {
            self.sqs().put(&self.queue, message).expect("a valid message");
        }
        self.sqs().take(&self.queue, usize::MAX)
    }
}
