//! The task that acknowledges a session's messages, and keeps its consumer at the right size.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Error, Result};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{Channel, Consumer};
use tokio::time::{sleep, timeout};

use super::acks::Ack;
use super::session::Session;
use crate::connect::close;
use crate::error::translate;
use crate::topology::short;

const TICK: Duration = Duration::from_millis(250);
/// Acknowledgements wait this long for others, so that one frame covers many.
const GATHERING: Duration = Duration::from_millis(1);
/// With fewer messages than this in hand, the wait would starve the handler.
const WORTH_GATHERING: usize = 32;
const ORDERED_PREFETCH: usize = 100;

/// The name of the session's present consumer. One of any other name has been cancelled on purpose.
type Current = Arc<parking_lot::Mutex<Option<ShortString>>>;

/// Runs until the session ends, and then closes its connection.
pub(super) async fn run(session: Arc<Session>) {
    if let Err(error) = work(&session).await {
        session.finish(error);
    }
    close(&session.connection).await;
}

async fn work(session: &Arc<Session>) -> Result<()> {
    let current = Current::default();
    // Cancelling lets later messages overtake on an ordered queue. Each return spends a delivery of all
    // that were prefetched, so where those are counted it takes one at a time.
    if session.ordered {
        resize(session, &current, if session.settings.is("classic") { ORDERED_PREFETCH } else { 1 }).await?;
    }
    loop {
        let has_ended = session.end.get().is_some();
        let acks = session.held.lock().acks.take();
        acknowledge(&session.channel, acks).await.map_err(lost)?;
        if has_ended {
            return close_channel(session, &current).await;
        }
        if !session.is_live() {
            return Err(Error::Unavailable("the channel to RabbitMQ has closed".into()));
        }
        if let Some(size) = next_size(session) {
            resize(session, &current, size).await?;
        }
        timeout(TICK, session.chores.notified()).await.ok();
        if session.held.lock().acks.unfinished() >= WORTH_GATHERING {
            sleep(GATHERING).await;
        }
    }
}

/// The broker holds acknowledgements back while a quorum queue is behind, and would lose them with the channel.
/// A cancel waits for the queue to catch up, and by the next answer the rest have been passed on.
async fn close_channel(session: &Arc<Session>, current: &Current) -> Result<()> {
    if !session.ordered {
        resize(session, current, 0).await?;
        session.channel.basic_qos(1, BasicQosOptions::default()).await.map_err(lost)?;
    }
    session.channel.close(200, "done".into()).await.map_err(lost)
}

fn next_size(session: &Session) -> Option<usize> {
    let size = session.held.lock().next_window(session.now()).filter(|_| !session.ordered)?;
    // A queue with no consumer may expire.
    Some(if session.settings.limit("expires").is_some() { size.max(1) } else { size })
}

/// A prefetch is set when a consumer starts, so another takes over. Messages in hand stay with the channel.
async fn resize(session: &Arc<Session>, current: &Current, size: usize) -> Result<()> {
    let channel = &session.channel;
    let name = (size > 0).then(|| ShortString::from(format!("backstop-{:08x}", fastrand::u32(..))));
    let old = std::mem::replace(&mut *current.lock(), name.clone());
    if let Some(name) = name {
        let exclusive =
            session.ordered && session.settings.is("classic") && !session.settings.has_single_active_consumer();
        let options = BasicConsumeOptions { exclusive, ..Default::default() };
        channel.basic_qos(size as u16, BasicQosOptions::default()).await.map_err(translate)?;
        let consumer = channel.basic_consume(short(&session.queue)?, name, options, FieldTable::default()).await;
        tokio::spawn(pump(session.clone(), current.clone(), consumer.map_err(translate)?));
    }
    match old {
        Some(old) => channel.basic_cancel(old, BasicCancelOptions::default()).await.map_err(lost),
        None => Ok(()),
    }
}

async fn pump(session: Arc<Session>, current: Current, consumer: Consumer) {
    let name = consumer.tag();
    let mut lots = consumer.ready_chunks(256);
    while let Some(lot) = lots.next().await {
        match lot.into_iter().collect() {
            Ok(messages) => session.arrive(messages),
            Err(error) => return session.finish(lost(error)),
        }
    }
    if *current.lock() == Some(name) {
        session.finish(Error::Unavailable(format!("RabbitMQ cancelled the consumer of {}", session.queue)));
    }
}

pub(crate) async fn acknowledge(channel: &Channel, acks: Vec<Ack>) -> lapin::Result<()> {
    let frames = acks.into_iter().map(|(tag, multiple)| channel.basic_ack(tag, BasicAckOptions { multiple }));
    try_join_all(frames).await.map(drop)
}

/// Whatever closed a channel that was working, such as the consumer timeout, a new one may work.
fn lost(error: lapin::Error) -> Error {
    Error::Unavailable(translate(error).to_string())
}
