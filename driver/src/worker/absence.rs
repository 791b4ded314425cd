//! What a worker does while its handler is [away](Handler::is_away).
//!
//! It leaves the queue alone, so that no receive is spent and other workers can have the messages. If
//! messages can expire, it receives a sample now and then. When a sample is old, or shows that no other
//! worker is draining the queue, it polls freely with the breaker open. The driver then meets every message,
//! and holds or copies it in time.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Delivery, Failure, Grouping, Job, QueueInfo, Timestamp};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::pace::longest_blind_rest;
use super::poll::{Poll, Polled};
use crate::{Driver, Handler};

/// How long messages in hand wait for a restart before they go back, and the time before the first sample.
const GRACE: Duration = Duration::from_secs(30);
/// A message is old when it has had this share of its retention.
const OLD_SHARE: u32 = 4;
/// How long each look for the handler lasts. A stopping worker may have to wait for one.
const ONE_LOOK: Duration = Duration::from_millis(500);
/// How often to look for the handler between polls that cannot wait.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Absence {
    driver: Driver,
    handler: Arc<dyn Handler>,
    queue: Arc<QueueInfo>,
    known: Arc<Mutex<Known>>,
}

/// What has been learnt in the present absence.
#[derive(Default)]
struct Known {
    away_since: Option<Timestamp>,
    /// None before the first.
    next_sample: Option<Timestamp>,
    backlog_is_old: bool,
    looked_at: Timestamp,
}

impl Absence {
    pub(super) fn new(driver: &Driver, queue: &QueueInfo, handler: Arc<dyn Handler>) -> Self {
        Self { driver: driver.clone(), handler, queue: Arc::new(queue.clone()), known: Arc::default() }
    }

    /// Finds nothing while the queue is best left alone.
    pub(super) async fn poll_if_wise(self, poll: Poll<'_>) -> crate::Result<Polled> {
        if self.allows_poll().await { poll.run().await } else { Ok(Polled::Messages(Vec::new())) }
    }

    /// Whether to poll now. It takes a while to say no, and says yes as soon as the handler is back.
    async fn allows_poll(&self) -> bool {
        if self.handler.is_away() {
            let look_is_due = self.now().since(self.known.lock().looked_at) >= BETWEEN_LOOKS;
            if !look_is_due && self.must_poll() {
                return true;
            }
            if !self.look().await {
                return self.must_poll();
            }
        }
        *self.known.lock() = Known::default();
        true
    }

    async fn look(&self) -> bool {
        let Some(readiness) = self.handler.readiness() else { return true };
        let end = Instant::now() + ONE_LOOK;
        let is_back = timeout_at(end, readiness).await == Ok(true);
        if !is_back {
            sleep_until(end).await;
        }
        self.known.lock().looked_at = self.now();
        is_back
    }

    fn must_poll(&self) -> bool {
        let (first_sample, known) = (self.end_of_grace(), self.known.lock());
        let sample_is_due = self.now() >= known.next_sample.unwrap_or(first_sample);
        self.queue.retention < Duration::MAX && (known.backlog_is_old || sample_is_due)
    }

    fn end_of_grace(&self) -> Timestamp {
        let away_since = *self.known.lock().away_since.get_or_insert(self.now());
        away_since + GRACE.min(self.queue.retention_margin() / 2)
    }

    /// Learns from a batch whose oldest message was sent then.
    fn sampled(&self, sent_at: Timestamp) {
        let (now, retention, mut known) = (self.now(), self.queue.retention, self.known.lock());
        let (old_at, interval) = (sent_at + retention / OLD_SHARE, longest_blind_rest(retention));
        // A queue need not give its oldest first, so a backlog that nobody drains may hide a far older message.
        let has_long_been_away = known.away_since.is_some_and(|since| now.since(since) >= interval);
        let is_not_drained = has_long_been_away && now.since(sent_at) >= interval / 2;
        known.backlog_is_old |= old_at <= now || is_not_drained;
        let planned = known.next_sample.filter(|planned| *planned > now).unwrap_or(now + interval);
        known.next_sample = Some(planned.min(old_at));
    }

    fn now(&self) -> Timestamp {
        self.driver.clock().now()
    }

    /// The handler, for one batch of these deliveries.
    pub(super) fn handler_for(&self, deliveries: &[Delivery]) -> Arc<dyn Handler> {
        let has_no_wait_left = |delivery: &Delivery| self.queue.waits_left(delivery.receive_count, 0) == Some(0);
        Arc::new(ForBatch {
            absence: self.clone(),
            handler: self.handler.clone(),
            oldest_sent_at: deliveries.iter().map(|delivery| delivery.sent_at).min().unwrap_or_default(),
            cannot_go_back: deliveries.iter().any(has_no_wait_left),
            has_waited: AtomicBool::new(false),
        })
    }
}

/// Bounds how long a batch waits for a handler that is away.
struct ForBatch {
    absence: Absence,
    handler: Arc<dyn Handler>,
    oldest_sent_at: Timestamp,
    /// To give these up would be to park them, so they wait here for as long as retention allows.
    cannot_go_back: bool,
    /// Whether a call has already given up on the handler.
    has_waited: AtomicBool,
}

impl ForBatch {
    async fn wait_for(&self, readiness: BoxFuture<'_, bool>) -> bool {
        let (absence, queue, sent_at) = (&self.absence, &self.absence.queue, self.oldest_sent_at);
        absence.sampled(sent_at);
        let patience = if self.cannot_go_back {
            (queue.retention - queue.retention_margin()).saturating_sub(absence.now().since(sent_at))
        } else if self.has_waited.load(Relaxed) {
            Duration::ZERO
        } else {
            // Even an old backlog waits out a restart, rather than be held for hours.
            absence.end_of_grace().since(absence.now())
        };
        if let Ok(ready) = timeout(patience, readiness).await {
            return ready;
        }
        if absence.known.lock().backlog_is_old {
            absence.driver.assume_outage(&queue.id);
        }
        false
    }
}

#[async_trait]
impl Handler for ForBatch {
    fn grouping(&self) -> Grouping {
        self.handler.grouping()
    }

    fn for_lane(&self) -> Option<Arc<dyn Handler>> {
        let handler = self.handler.for_lane()?;
        Some(Arc::new(Self { absence: self.absence.clone(), handler, has_waited: AtomicBool::new(false), ..*self }))
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        let handler = &self.handler;
        let readiness = handler.readiness()?;
        Some(if handler.is_away() { Box::pin(self.wait_for(readiness)) } else { readiness })
    }

    async fn handle(&self, jobs: &[Job], deadline: Timestamp) -> Vec<Result<(), Failure>> {
        let results = self.handler.handle(jobs, deadline).await;
        self.has_waited.store(results.is_empty(), Relaxed);
        results
    }
}
