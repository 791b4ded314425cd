//! Reads ranges of a topic. It joins no group and commits nothing. Calls block.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use backstop_driver::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::auth::Login;
use crate::config::Address;
use crate::settings::{NO_GROUP, for_reading};
use crate::topic_id::topic_id;

const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

/// A range of offsets for each partition.
pub(crate) type Extent = BTreeMap<i32, Range<i64>>;

pub(crate) struct Browser {
    consumer: BaseConsumer<Login>,
    topic: String,
    /// The end of the range of each partition that has more to give.
    ends: BTreeMap<i32, i64>,
}

impl Browser {
    pub(crate) fn new(address: &Address) -> Result<Self> {
        let config = for_reading(address, address.group.as_deref().unwrap_or(NO_GROUP));
        let browser = Self { consumer: address.client(&config)?, topic: String::new(), ends: BTreeMap::new() };
        browser.serve_login();
        Ok(browser)
    }

    /// Lets the client ask for a token, while no partition is being read.
    fn serve_login(&self) {
        if self.ends.is_empty() {
            self.consumer.poll(Duration::from_millis(1));
        }
    }

    /// The offsets that a topic holds now. One that is not there has no partitions.
    pub(crate) fn extent(&self, topic: &str) -> Result<Extent> {
        self.serve_login();
        let metadata = self.consumer.fetch_metadata(Some(topic), PATIENCE).map_err(|error| failed(topic, &error))?;
        let Some(found) = metadata.topics().first() else { return Ok(Extent::new()) };
        match found.error().map(RDKafkaErrorCode::from) {
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) | None => {}
            Some(code) => return Err(failed(topic, &KafkaError::MetadataFetch(code))),
        }
        found.partitions().iter().map(|partition| Ok((partition.id(), self.held(topic, partition.id())?))).collect()
    }

    /// A partition has no leader for a moment when it is new, or its broker restarts.
    fn held(&self, topic: &str, partition: i32) -> Result<Range<i64>> {
        let began = Instant::now();
        loop {
            match self.consumer.fetch_watermarks(topic, partition, PATIENCE) {
                Ok((start, end)) => return Ok(start..end),
                Err(error) if began.elapsed() > PATIENCE || is_denial(&error) => return Err(failed(topic, &error)),
                Err(_) => std::thread::sleep(POLL),
            }
        }
    }

    pub(crate) fn topic_id(&self, topic: &str) -> Result<String> {
        topic_id(self.consumer.client(), topic, PATIENCE)
            .ok_or_else(|| Error::Unavailable(format!("Kafka did not describe the topic {topic}")))
    }

    /// Turns to these ranges.
    pub(crate) fn start(&mut self, topic: &str, mut extent: Extent) -> Result<()> {
        extent.retain(|_, range| !range.is_empty());
        let starts = extent.iter().map(|(partition, range)| ((topic.into(), *partition), Offset::Offset(range.start)));
        let starts = TopicPartitionList::from_topic_map(&starts.collect());
        starts.and_then(|starts| self.consumer.assign(&starts)).map_err(|error| failed(topic, &error))?;
        self.ends = extent.into_iter().map(|(partition, range)| (partition, range.end)).collect();
        self.topic = topic.into();
        Ok(())
    }

    /// What `read` makes of the next record of the ranges, or None after the last.
    pub(crate) fn next<T>(&mut self, read: impl FnOnce(&BorrowedMessage<'_>) -> T) -> Result<Option<T>> {
        let began = Instant::now();
        while !self.ends.is_empty() {
            match self.consumer.poll(POLL) {
                Some(Ok(record)) => {
                    let Some(&end) = self.ends.get(&record.partition()) else { continue };
                    if record.offset() + 1 >= end {
                        self.ends.remove(&record.partition());
                    }
                    if record.offset() < end {
                        return Ok(Some(read(&record)));
                    }
                }
                // The last offsets may be a transaction's marker, or have been compacted away.
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(self.ends.remove(&partition)),
                Some(Err(error)) if is_denial(&error) => return Err(failed(&self.topic, &error)),
                _ if began.elapsed() > PATIENCE => {
                    let trouble = self.consumer.context().trouble().map(|trouble| format!(": {trouble}"));
                    let (topic, trouble) = (&self.topic, trouble.unwrap_or_default());
                    return Err(Error::Unavailable(format!("Kafka stopped giving the records of {topic}{trouble}")));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

fn is_denial(error: &KafkaError) -> bool {
    error.rdkafka_error_code() == Some(RDKafkaErrorCode::TopicAuthorizationFailed)
}

fn failed(topic: &str, error: &KafkaError) -> Error {
    match is_denial(error) {
        true => Error::Denied(format!("this login may not read the topic {topic}: grant it Describe and Read")),
        false => Error::Unavailable(format!("cannot read the topic {topic}: {error}")),
    }
}
