//! A user's queues and clients, and the `backstop` command.

use std::collections::BTreeMap;
use std::process::{Command, Output};
use std::sync::LazyLock;

use backstop_tests::{RabbitNode, backstop, no_aws, wait_until};
use futures_util::future::join_all;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// Both have the management plugin, which Backstop uses only where a test's URL names it.
pub(crate) static NEW: LazyLock<RabbitNode> = LazyLock::new(|| RabbitNode::start(RabbitNode::NEW, true));
pub(crate) static OLD: LazyLock<RabbitNode> = LazyLock::new(|| RabbitNode::start(RabbitNode::OLD, true));
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs `test` on both versions at once.
pub(crate) fn on_both_versions(test: impl Fn(&Rig<'_>) + Sync) {
    std::thread::scope(|scope| {
        for (name, node) in [(RabbitNode::NEW, &NEW), (RabbitNode::OLD, &OLD)] {
            std::thread::Builder::new().name(name.into()).spawn_scoped(scope, || test(&Rig::on(node))).unwrap();
        }
    });
}

pub(crate) fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

pub(crate) fn table(fields: &[(&str, AMQPValue)]) -> FieldTable {
    fields.iter().map(|(name, value)| ((*name).into(), value.clone())).collect::<BTreeMap<_, _>>().into()
}

pub(crate) fn quorum() -> (&'static str, AMQPValue) {
    ("x-queue-type", text("quorum"))
}

/// The arguments that send a queue's dead letters straight to `queue`.
pub(crate) fn dead_letters_to(queue: &str) -> [(&'static str, AMQPValue); 2] {
    [("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(queue))]
}

pub(crate) struct Rig<'a> {
    pub(crate) node: &'a RabbitNode,
    pub(crate) folder: TempDir,
    /// For the test's main queue. It starts the names of its others.
    pub(crate) name: String,
    connection: Connection,
    channel: Channel,
}

impl<'a> Rig<'a> {
    pub(crate) fn on(node: &'a RabbitNode) -> Self {
        Self::as_user(node, "app")
    }

    pub(crate) fn as_user(node: &'a RabbitNode, user: &str) -> Self {
        RUNTIME.block_on(async {
            let connection = Connection::connect(&node.server(user), Default::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            channel.confirm_select(Default::default()).await.unwrap();
            Self {
                node,
                folder: TempDir::new().unwrap(),
                name: format!("q{:08x}", fastrand::u32(..)),
                connection,
                channel,
            }
        })
    }

    pub(crate) fn named(&self, ending: &str) -> String {
        format!("{}{ending}", self.name)
    }

    pub(crate) fn url(&self, queue: &str) -> String {
        format!("{}?queue={queue}", self.node.server("app"))
    }

    pub(crate) fn managed_url(&self, queue: &str) -> String {
        format!("{}&management={}", self.url(queue), self.node.management())
    }

    pub(crate) fn declare(&self, queue: &str, arguments: &[(&str, AMQPValue)]) {
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        RUNTIME.block_on(self.channel.queue_declare(queue.into(), durable, table(arguments))).unwrap();
    }

    pub(crate) fn delete(&self, queue: &str) {
        RUNTIME.block_on(self.channel.queue_delete(queue.into(), Default::default())).unwrap();
    }

    /// Makes a direct exchange, if it is not there, and binds `queue` to it.
    pub(crate) fn bind(&self, exchange: &str, key: &str, queue: &str) {
        RUNTIME.block_on(async {
            let (channel, none) = (&self.channel, FieldTable::default);
            channel.exchange_declare(exchange.into(), ExchangeKind::Direct, Default::default(), none()).await.unwrap();
            channel.queue_bind(queue.into(), exchange.into(), key.into(), Default::default(), none()).await.unwrap();
        });
    }

    pub(crate) fn publish(&self, queue: &str, bodies: &[impl AsRef<[u8]>]) {
        self.publish_with("", queue, bodies, &BasicProperties::default());
    }

    pub(crate) fn publish_with(&self, exchange: &str, key: &str, bodies: &[impl AsRef<[u8]>], basic: &BasicProperties) {
        for lot in bodies.chunks(1000) {
            RUNTIME.block_on(join_all(lot.iter().map(async |body| {
                let basic = basic.clone().with_delivery_mode(2);
                let sent =
                    self.channel.basic_publish(exchange.into(), key.into(), Default::default(), body.as_ref(), basic);
                assert!(sent.await.unwrap().await.unwrap().is_ack());
            })));
        }
    }

    /// Its ready messages and its consumers. None if it does not exist.
    pub(crate) fn counts(&self, queue: &str) -> Option<(u32, u32)> {
        // Tests ask in loops, and each refusal costs the broker a channel and a line of log.
        std::thread::sleep(std::time::Duration::from_millis(50));
        RUNTIME.block_on(async {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let channel = self.connection.create_channel().await.unwrap();
            let found = channel.queue_declare(queue.into(), passive, FieldTable::default()).await.ok()?;
            Some((found.message_count(), found.consumer_count()))
        })
    }

    #[track_caller]
    pub(crate) fn await_depth(&self, queue: &str, ready: u32) {
        wait_until(&format!("{queue} has {ready}"), || self.counts(queue).is_some_and(|counts| counts.0 == ready));
    }

    /// Waits for a message, and leaves it unacknowledged.
    pub(crate) fn get(&self, queue: &str) -> Delivery {
        let mut found = None;
        wait_until(&format!("{queue} has a message"), || {
            found = RUNTIME.block_on(self.channel.basic_get(queue.into(), Default::default())).unwrap();
            found.is_some()
        });
        found.unwrap().delivery
    }

    pub(crate) fn reject(&self, queue: &str, requeue: bool) {
        RUNTIME.block_on(self.get(queue).reject(BasicRejectOptions { requeue })).unwrap();
    }

    /// Takes all that a queue holds, which must be `count` messages.
    #[track_caller]
    pub(crate) fn drain(&self, queue: &str, count: u32) -> Vec<Delivery> {
        self.await_depth(queue, count);
        let taken: Vec<_> = (0..count).map(|_| self.get(queue)).collect();
        RUNTIME.block_on(join_all(taken.iter().map(|message| message.ack(Default::default()))));
        taken
    }

    #[track_caller]
    pub(crate) fn bodies(&self, queue: &str, count: u32) -> Vec<String> {
        self.drain(queue, count).into_iter().map(|message| String::from_utf8(message.data).unwrap()).collect()
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = backstop(no_aws());
        command.args(arguments).current_dir(&self.folder).env("BACKSTOP_JOURNALS", self.folder.path().join("journals"));
        command
    }

    pub(crate) fn try_run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The last value that a command prints with `--json`. It must succeed.
    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        let output = self.try_run(&[&["--json"], arguments].concat());
        assert!(output.status.success(), "{}", printed(&output));
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().last().unwrap().unwrap()
    }

    /// How many dead letters have each type of error, in the order of the types.
    #[track_caller]
    pub(crate) fn causes(&self, url: &str) -> Vec<(String, u64)> {
        let summary = self.json(&["dlq", "summary", url]);
        let mut counts = BTreeMap::new();
        for cause in summary["causes"].as_array().unwrap() {
            let error_type = cause["error"].as_str().unwrap().split([':', ' ']).next().unwrap();
            *counts.entry(error_type.to_owned()).or_default() += cause["count"].as_u64().unwrap();
        }
        counts.into_iter().collect()
    }

    #[track_caller]
    pub(crate) fn redrive(&self, url: &str, more: &[&str]) -> Value {
        self.json(&[&["dlq", "redrive", url, "--yes"], more].concat())
    }
}

pub(crate) fn printed(output: &Output) -> String {
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}
