//! One partition's own queue of fetched records.
//!
//! The client stops fetching for a queue that is full. So a partition that is not read is paused by that
//! alone, and no pause can outlive a rebalance.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use backstop_driver::{Error, Result};
use backstop_engine::{Delivery, Timestamp};
use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;

use super::rebalance::Listener;
use super::window::{Found, PartitionId, Reader, Window};
use crate::error::failed;
use crate::record::delivery_from;

/// On a record in a retry topic: when it is due, in milliseconds since the epoch.
pub(crate) const DUE_HEADER: &str = "backstop.due";

pub(super) struct Tap {
    pub(super) id: PartitionId,
    topic: Arc<str>,
    reader: Reader,
    /// Whether deliveries need sequence numbers.
    numbers: bool,
    queue: PartitionQueue<Listener>,
    may_have_records: Arc<AtomicBool>,
    /// Whether the last thing that it gave was the end of the log.
    pub(super) is_at_end: bool,
}

impl Tap {
    /// It must be opened before the partition is assigned. `wake` is called when its queue stops being empty.
    pub(super) fn open(
        client: &Arc<BaseConsumer<Listener>>,
        reader: Reader,
        (id, topic): (PartitionId, Arc<str>),
        numbers: bool,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let unknown = || Error::Unavailable(format!("the client does not know partition {} of {topic}", id.number));
        let mut queue = client.split_partition_queue(&topic, id.number).ok_or_else(unknown)?;
        let may_have_records = Arc::new(AtomicBool::new(true));
        let flag = may_have_records.clone();
        queue.set_nonempty_callback(move || {
            flag.store(true, SeqCst);
            wake();
        });
        let numbers = numbers && id.topic == PartitionId::SOURCE_TOPIC;
        Ok(Self { id, topic, reader, numbers, queue, may_have_records, is_at_end: false })
    }

    /// Has the next read look at the queue, whether or not the client has said that it has records.
    pub(super) fn look_again(&self) {
        self.may_have_records.store(true, SeqCst);
    }

    /// Reads up to `most` records into the window, while it has room. Returns how many.
    pub(super) fn read(&mut self, most: usize, window: &mut Window, now: Timestamp) -> Result<usize> {
        if !self.may_have_records.swap(false, SeqCst) {
            return Ok(0);
        }
        let mut count = 0;
        while count < most && window.has_room(self.reader, self.id, now) {
            match self.queue.poll(std::time::Duration::ZERO) {
                None => return Ok(count),
                Some(Ok(record)) => {
                    let found = Found { offset: record.offset(), key: record.key(), load: || self.load(&record) };
                    window.read(self.reader, self.id, found, now);
                    self.is_at_end = false;
                    count += 1;
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.is_at_end = true,
                Some(Err(error)) => {
                    self.look_again();
                    return Err(failed(&format!("read partition {} of {}", self.id.number, self.topic), &error));
                }
            }
        }
        self.look_again();
        Ok(count)
    }

    fn load(&self, record: &BorrowedMessage<'_>) -> (Delivery, Option<Timestamp>) {
        let mut delivery = delivery_from(self.topic.clone(), record);
        delivery.sequence = self.numbers.then(|| record.offset().to_string());
        let header = self.id.holds_retries().then(|| delivery.content.attributes.remove(DUE_HEADER)).flatten();
        let due = header.and_then(|due| due.as_text()?.parse().ok()).map(Timestamp::from_millis);
        (delivery, due)
    }
}
