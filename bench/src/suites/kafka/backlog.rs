//! A topic that is full before any side starts.

use std::time::Duration;

use anyhow::{Result, anyhow};
use backstop_driver::Bulk;
use backstop_engine::{Content, Order, Outgoing};
use backstop_kafka::Kafka;
use backstop_tests::{KafkaNode, wait_until};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;

const PARTITIONS: i32 = 4;
const KEYS: u64 = 1000;
const POISON_EVERY: u64 = 100;
const LOT: usize = 10_000;
const PATIENCE: Duration = Duration::from_mins(1);

pub(super) struct Backlog {
    pub(super) servers: String,
    pub(super) topic: String,
    pub(super) healthy: u64,
    pub(super) bad: u64,
    admin: AdminClient<DefaultClientContext>,
}

impl Backlog {
    pub(super) async fn load(node: &KafkaNode, topic: &str, records: u64, poisoned: bool) -> Result<Self> {
        let (servers, bad) = (node.servers(), if poisoned { records / POISON_EVERY } else { 0 });
        let admin = ClientConfig::new().set("bootstrap.servers", &servers).create()?;
        let backlog = Self { servers, topic: topic.into(), healthy: records - bad, bad, admin };
        backlog.create(topic).await?;

        // Kafka's own producers do not compress unless they are told to.
        let properties = tempfile::NamedTempFile::new()?;
        std::fs::write(&properties, "compression.type=none")?;
        let address = format!("kafka://{}/{topic}?config={}", backlog.servers, properties.path().display());
        let kafka = Kafka::open(address.parse()?, Order::default()).await?;
        for first in (0..records).step_by(LOT) {
            let lot: Vec<_> = (first..records).take(LOT).map(|number| order(number, poisoned)).collect();
            Bulk::new(&kafka, topic, PATIENCE).send(&lot).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(backlog)
    }

    pub(super) async fn create(&self, name: &str) -> Result<()> {
        let topic = NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(1));
        self.admin.create_topics([&topic], &AdminOptions::new()).await?.remove(0).map_err(|(_, code)| anyhow!(code))?;
        wait_until("the topic has leaders", || {
            // A client that asks too early can go on missing the leaders, so each try has a new one.
            let client = ClientConfig::new()
                .set("bootstrap.servers", &self.servers)
                .create::<AdminClient<DefaultClientContext>>();
            let client = client.expect("the settings are valid");
            (0..PARTITIONS).all(|partition| client.inner().fetch_watermarks(name, partition, PATIENCE / 6).is_ok())
        });
        Ok(())
    }

    /// How many records a topic holds.
    pub(super) fn count(&self, topic: &str) -> Result<u64> {
        let end = |partition| Ok(self.admin.inner().fetch_watermarks(topic, partition, PATIENCE)?.1 as u64);
        (0..PARTITIONS).map(end).sum()
    }

    /// How many records `group` has not committed.
    pub(super) async fn uncommitted(&self, group: &str) -> Result<u64> {
        let address = format!("kafka://{}/{}?group={group}", self.servers, self.topic);
        Ok(Kafka::open(address.parse()?, Order::default()).await?.lag().await?[&self.topic].total())
    }
}

/// A bad order is cut short.
fn order(number: u64, poisoned: bool) -> Outgoing {
    // Bad orders fall on every key, and so on every partition.
    let customer = format!("customer-{}", (number + number / KEYS) % KEYS);
    let mut body = format!(r#"{{"id":{number},"customer":"{customer}","note":"{}"}}"#, "x".repeat(150));
    if poisoned && number % POISON_EVERY == POISON_EVERY / 2 {
        body.pop();
    }
    Content { key: Some(customer.into()), ..Content::new(body) }.into()
}
