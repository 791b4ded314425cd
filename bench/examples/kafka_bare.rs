//! The least that an at-least-once consumer with a dead-letter topic can do, for the `kafka` suite: one
//! rdkafka loop, with no retries, that commits each lot once its dead letters are confirmed.

mod kafka_work;

use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message};

use self::kafka_work::{Order, Work};

const LOT: usize = 5000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let work = Work::from_env()?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &work.servers);
    let producer: FutureProducer = config.clone().set("enable.idempotence", "true").set("linger.ms", "1").create()?;
    config.set("group.id", &work.group).set("auto.offset.reset", "earliest").set("enable.auto.commit", "false");
    // By default the client rests for a second whenever its buffer has filled.
    let consumer: BaseConsumer = config.set("fetch.queue.backoff.ms", "5").create()?;
    consumer.subscribe(&[&work.topic])?;
    let dead_letters = format!("{}-dlq", work.group);
    loop {
        let (mut copies, mut polled) = (Vec::new(), 0);
        for record in std::iter::from_fn(|| consumer.poll(Duration::from_millis(10))).take(LOT) {
            let record = record?;
            polled += 1;
            match serde_json::from_slice::<Order>(record.payload().unwrap_or_default()) {
                Ok(order) => work.handle(order).await,
                Err(_) => {
                    let copy = FutureRecord {
                        key: record.key(),
                        payload: record.payload(),
                        ..FutureRecord::to(&dead_letters)
                    };
                    copies.push(producer.send_result(copy).map_err(|(error, _)| error)?);
                }
            }
        }
        for copy in copies {
            copy.await?.map_err(|(error, _)| anyhow!(error))?;
        }
        if polled > 0 {
            consumer.commit_consumer_state(CommitMode::Async)?;
        }
    }
}
