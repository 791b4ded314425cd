//! The task that acknowledges a session's messages, and keeps its consumers at the right size.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backstop_driver::{Error, Result};
use futures_util::future::try_join_all;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicQosOptions};
use tokio::time::{sleep, timeout};

use super::acks::Ack;
use super::session::Session;
use super::spare;
use super::tap::Tap;
use crate::connect::close;
use crate::error::lost;

const TICK: Duration = Duration::from_millis(250);
/// Acknowledgements wait this long for others, so that one frame covers many.
const GATHERING: Duration = Duration::from_millis(1);
/// With fewer messages than this in hand, the wait would starve the handler.
const WORTH_GATHERING: usize = 32;
const ORDERED_PREFETCH: usize = 100;

/// Runs until the session ends, and then closes its connection.
pub(super) async fn run(session: Arc<Session>) {
    if let Err(error) = work(&session).await {
        session.finish(error);
    }
    close(&session.connection).await;
}

async fn work(session: &Arc<Session>) -> Result<()> {
    let shelter = session.shelter.as_ref().map(|shelter| Tap::new(session, &shelter.queue));
    let mut taps = Taps { source: Tap::new(session, &session.queue), shelter };
    if session.ordered {
        start_in_order(session, &mut taps.source).await?;
    }
    loop {
        let has_ended = session.end.get().is_some();
        let acks = session.held.lock().acks.take();
        acknowledge(&session.channel, acks).await.map_err(lost)?;
        if has_ended {
            return close_channel(session, &mut taps).await;
        }
        // A session that has ended meanwhile goes round once more, for its last acknowledgements.
        if !session.channel.status().connected() {
            return Err(Error::Unavailable("the channel to RabbitMQ has closed".into()));
        }
        if session.is_stopping.load(Relaxed) {
            taps.stop().await?;
            session.has_stopped.notify_one();
        } else if !session.ordered {
            taps.fit(session).await?;
        }
        timeout(TICK, session.chores.notified()).await.ok();
        if session.held.lock().acks.unfinished() >= WORTH_GATHERING {
            sleep(GATHERING).await;
        }
    }
}

/// Cancelling lets later messages overtake on an ordered queue, so its prefetch is set once. Each return spends a
/// delivery of all that were prefetched, so where those are counted it takes one at a time.
async fn start_in_order(session: &Session, source: &mut Tap) -> Result<()> {
    let count = session.sender.topology.count(&session.queue).await?;
    if count.ready == 0 && count.consumers == 0 {
        spare::review(session, None).await;
    }
    source.resize(if session.settings.is("classic") { ORDERED_PREFETCH } else { 1 }).await
}

/// The broker holds acknowledgements back while a quorum queue is behind, and would lose them with the channel.
/// A cancel waits for the queue to catch up, and by the next answer the rest have been passed on.
async fn close_channel(session: &Session, taps: &mut Taps) -> Result<()> {
    if !session.ordered {
        taps.resize(0, 0).await?;
        session.channel.basic_qos(1, BasicQosOptions::default()).await.map_err(lost)?;
    }
    session.channel.close(200, "done".into()).await.map_err(lost)
}

struct Taps {
    source: Tap,
    shelter: Option<Tap>,
}

impl Taps {
    /// Both follow the handler's pace, unless the source is being moved to the shelter.
    async fn fit(&mut self, session: &Session) -> Result<()> {
        let (paced, largest) = {
            let mut held = session.held.lock();
            (held.next_window(session.now()), held.window.steady_most())
        };
        // A queue with no consumer may expire.
        let paced = if session.settings.limit("expires").is_some() { paced.max(1) } else { paced };
        self.resize(if session.shelter_in_use().is_some() { largest } else { paced }, paced).await
    }

    async fn resize(&mut self, source_size: usize, shelter_size: usize) -> Result<()> {
        self.source.resize(source_size).await?;
        match &mut self.shelter {
            Some(shelter) => shelter.resize(shelter_size).await,
            None => Ok(()),
        }
    }

    async fn stop(&mut self) -> Result<()> {
        for tap in [&mut self.source].into_iter().chain(&mut self.shelter) {
            tap.stop().await?;
        }
        Ok(())
    }
}

pub(crate) async fn acknowledge(channel: &Channel, acks: Vec<Ack>) -> lapin::Result<()> {
    let frames = acks.into_iter().map(|(tag, multiple)| channel.basic_ack(tag, BasicAckOptions { multiple }));
    try_join_all(frames).await.map(drop)
}
