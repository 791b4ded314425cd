//! The embedded queue as a [`Broker`], and what it can do that SQS cannot.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Delivery, Limits, Outgoing, QueueInfo, Timestamp};
use rusqlite::Connection;
use tokio::time::Instant;

use crate::browser::Browser;
use crate::fault::Sql;
use crate::messages::{Messages, Page};
use crate::queues::Queue;
use crate::{Embedded, LIMITS, state};
use backstop_driver::{
    Broker, Clock, DeadLetterReader, Entries, Error, Hide, Loader, ReadOptions, Receive, Result, Sink, Source, Store,
    Timeline,
};

/// Other processes send too, and SQLite cannot announce that.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Embedded {
    /// Reads messages in order without receiving them, hidden ones too. Start with a cursor of 0.
    /// Returns a page, which is empty at the end, and the cursor after it. Damaged messages are left out.
    pub fn browse(&self, queue: &str, cursor: u64) -> Result<(Vec<Delivery>, u64)> {
        let mut page = self.page(queue, cursor)?;
        while page.deliveries.is_empty() && !page.is_end() {
            page = self.page(queue, page.cursor)?;
        }
        Ok((page.deliveries, page.cursor))
    }

    pub(crate) fn page(&self, queue: &str, cursor: u64) -> Result<Page> {
        self.read(|db, now| Messages::of(db, queue, now)?.page(cursor))
    }

    /// Sends all of `messages` or, at the first error, none. Returns how many.
    ///
    /// `label` names the input, on one line. While the queue is still working through a load with the
    /// same label, this sends nothing and returns None, so that an interrupted run can be repeated.
    pub fn load<E: From<Error>>(
        &self,
        queue: &str,
        label: Option<&str>,
        messages: impl IntoIterator<Item = Result<Outgoing, E>>,
    ) -> Result<Option<u64>, E> {
        let mut input_error = None;
        let loaded = self.write(|db, now| {
            if !note_load(db, queue, label)? {
                return Ok(None);
            }
            let target = Messages::of(db, queue, now)?;
            let mut count = 0;
            for message in messages {
                let message = message.map_err(|error| {
                    input_error = Some(error);
                    Error::Invalid("the input failed".into())
                })?;
                target.send(&message)??;
                count += 1;
            }
            Ok(Some(count))
        });
        loaded.map_err(|error| input_error.unwrap_or_else(|| error.into()))
    }

    fn each<T>(
        &self,
        queue: &str,
        items: &[&T],
        change: impl Fn(&Messages<'_>, &T) -> Sql<Result<()>>,
    ) -> Result<Entries> {
        self.write(|db, now| {
            let messages = Messages::of(db, queue, now)?;
            items.iter().map(|item| change(&messages, item)).collect()
        })
    }
}

/// Notes that the input `label` is being loaded. False if the queue is still working through it.
fn note_load(db: &Connection, queue: &str, label: Option<&str>) -> Sql<bool> {
    let key = format!("loaded#{queue}");
    let mut any_message = db.prepare("SELECT 1 FROM messages WHERE queue = ? AND first")?;
    let is_working = any_message.exists([Queue::find(db, queue)?.id])?;
    // An empty queue has finished all that was loaded before.
    let unfinished = if is_working { state::get(db, &key)?.unwrap_or_default() } else { String::new() };
    if unfinished.lines().any(|earlier| Some(earlier) == label) {
        return Ok(false);
    }
    let labels: Vec<_> = unfinished.lines().chain(label).collect();
    state::put(db, &key, &labels.join("\n"), None)?;
    Ok(true)
}

impl Timeline for Embedded {
    fn next_due(&self, queue: &str) -> Result<Option<Timestamp>> {
        Embedded::next_due(self, queue)
    }

    fn join_consumers(&self, skips_waits: bool) -> Result<()> {
        Embedded::join_consumers(self, skips_waits)
    }

    fn skip_to(&self, moment: Timestamp) -> Result<()> {
        Embedded::skip_to(self, moment)
    }
}

impl Loader for Embedded {
    fn load(
        &self,
        queue: &str,
        label: Option<&str>,
        messages: &mut dyn Iterator<Item = Result<Outgoing>>,
    ) -> Result<Option<u64>> {
        Embedded::load(self, queue, label, messages)
    }
}

#[async_trait]
impl Sink for Embedded {
    fn limits(&self) -> Limits {
        LIMITS
    }

    fn sends_can_partly_fail(&self) -> bool {
        false
    }

    fn needs_groups(&self) -> bool {
        true
    }

    async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        self.read(|db, now| Queue::find(db, queue)?.describe(db, now))
    }

    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        self.each(queue, messages, |messages, message| messages.send(message))
    }
}

#[async_trait]
impl Source for Embedded {
    async fn receive(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        let give_up = Instant::now() + how.wait;
        self.join_consumers(false)?;
        loop {
            self.redate_future_messages(queue)?;
            let deliveries = self.write(|db, now| Messages::of(db, queue, now)?.receive(how))?;
            if !deliveries.is_empty() || Instant::now() >= give_up {
                return Ok(deliveries);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn hide(&self, queue: &str, changes: &[&Hide]) -> Result<Entries> {
        self.each(queue, changes, |messages, change| messages.hide(&change.receipt, change.duration))
    }

    async fn delete(&self, queue: &str, receipts: &[&String]) -> Result<Entries> {
        self.each(queue, receipts, |messages, receipt| messages.delete(receipt))
    }
}

#[async_trait]
impl Broker for Embedded {
    fn address(&self, id: &str) -> String {
        format!("{}#{id}", self.path())
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(Arc::new(self.clone()))
    }

    fn clock(&self) -> Clock {
        Embedded::clock(self)
    }

    fn timeline(&self) -> Option<Arc<dyn Timeline>> {
        Some(Arc::new(self.clone()))
    }

    fn own_store(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.clone()))
    }

    async fn dead_letter_reader(&self, queue: &str, how: ReadOptions) -> Result<Option<Box<dyn DeadLetterReader>>> {
        Ok(Some(Box::new(Browser::open(self, queue, how).await?)))
    }

    async fn sources(&self, queue: &str) -> Result<Vec<String>> {
        self.read(|db, _| {
            let mut query = db.prepare_cached("SELECT name FROM queues WHERE dead_letters = ? ORDER BY id")?;
            Ok(query.query_map([Queue::find(db, queue)?.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}
