//! A session's consumer on one queue, at whatever prefetch is wanted.

use std::sync::Arc;

use backstop_driver::{Error, Result};
use futures_util::StreamExt;
use lapin::Consumer;
use lapin::options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::session::Session;
use super::spare;
use crate::error::{lost, translate};
use crate::topology::short;

/// The name of the present consumer. One of any other name has been cancelled on purpose.
type Current = Arc<Mutex<Option<ShortString>>>;

pub(super) struct Tap {
    session: Arc<Session>,
    queue: String,
    /// The prefetch, or 0 if there is no consumer.
    size: usize,
    current: Current,
    pump: Option<JoinHandle<()>>,
}

impl Tap {
    pub(super) fn new(session: &Arc<Session>, queue: &str) -> Self {
        Self { session: session.clone(), queue: queue.into(), size: 0, current: Current::default(), pump: None }
    }

    /// A prefetch is set when a consumer starts, so another takes over. Messages in hand stay with the channel.
    pub(super) async fn resize(&mut self, size: usize) -> Result<()> {
        if size == std::mem::replace(&mut self.size, size) {
            return Ok(());
        }
        let Session { channel, settings, ordered, .. } = &*self.session;
        let name = (size > 0).then(|| ShortString::from(format!("backstop-{:08x}", fastrand::u32(..))));
        let old = std::mem::replace(&mut *self.current.lock(), name.clone());
        if let Some(name) = name {
            let exclusive = *ordered && settings.is("classic") && !settings.has_single_active_consumer();
            let options = BasicConsumeOptions { exclusive, ..Default::default() };
            channel.basic_qos(size as u16, BasicQosOptions::default()).await.map_err(translate)?;
            let consumer = channel.basic_consume(short(&self.queue)?, name, options, FieldTable::default()).await;
            // A queue of Backstop's that has been deleted is made again with the next channel.
            let consumer = consumer.map_err(if self.queue == self.session.queue { translate } else { lost })?;
            self.pump = Some(tokio::spawn(pump(self.session.clone(), self.current.clone(), consumer)));
        }
        match old {
            Some(old) => channel.basic_cancel(old, BasicCancelOptions::default()).await.map_err(lost),
            None => Ok(()),
        }
    }

    /// Stops consuming, and waits for the messages that were on their way.
    pub(super) async fn stop(&mut self) -> Result<()> {
        self.resize(0).await?;
        if let Some(pump) = self.pump.take() {
            pump.await.ok();
        }
        Ok(())
    }
}

async fn pump(session: Arc<Session>, current: Current, consumer: Consumer) {
    let (name, queue) = (consumer.tag(), consumer.queue());
    let (mut lots, mut is_first) = (consumer.ready_chunks(256), true);
    while let Some(lot) = lots.next().await {
        let messages: Vec<_> = match lot.into_iter().collect() {
            Ok(messages) => messages,
            Err(error) => return session.finish(lost(error)),
        };
        if std::mem::take(&mut is_first) || messages.iter().any(|message| message.redelivered) {
            spare::review(&session, messages.first()).await;
        }
        session.arrive(messages, queue.as_str());
    }
    if *current.lock() == Some(name) {
        session.finish(Error::Unavailable(format!("RabbitMQ cancelled the consumer of {queue}")));
    }
}
