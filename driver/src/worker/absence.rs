//! What a worker does while its handler is [away](Handler::is_away).
//!
//! It leaves the queue alone, so that no receive is spent and other workers can have the messages.
//! Only when retention draws near does it poll again, with the breaker open, so that the driver
//! holds every message and copies it in time.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Delivery, Failure, Grouping, Job, QueueInfo, Timestamp};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::poll::{Poll, Polled};
use crate::{Driver, Handler};

/// How long messages in hand wait for a restart before they go back, and how long the worker waits before it
/// receives some to learn the backlog's age.
const GRACE: Duration = Duration::from_secs(30);
/// The queue is left alone until the oldest message known has had this share of its retention.
const RESTING_SHARE: u32 = 4;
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
    oldest_sent_at: Option<Timestamp>,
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
        let Some(rest_left) = self.rest_left() else {
            let away_for = self.now().since(*self.known.lock().away_since.get_or_insert(self.now()));
            return self.queue.retention < Duration::MAX && away_for >= GRACE.min(self.resting_time());
        };
        rest_left.is_zero()
    }

    /// None until a message has been seen.
    fn rest_left(&self) -> Option<Duration> {
        Some(self.resting_time().saturating_sub(self.now().since(self.known.lock().oldest_sent_at?)))
    }

    fn resting_time(&self) -> Duration {
        self.queue.retention / RESTING_SHARE
    }

    fn now(&self) -> Timestamp {
        self.driver.clock().now()
    }

    /// The handler, for one batch of these deliveries.
    pub(super) fn handler_for(&self, deliveries: &[Delivery]) -> Arc<dyn Handler> {
        let has_no_wait_left = |delivery: &Delivery| self.queue.waits_left(delivery.receive_count, 0) == Some(0);
        Arc::new(ForBatch {
            absence: self.clone(),
            handler: self.handler.for_batch().unwrap_or_else(|| self.handler.clone()),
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
        let oldest_known = absence.known.lock().oldest_sent_at.map_or(sent_at, |known| known.min(sent_at));
        absence.known.lock().oldest_sent_at = Some(oldest_known);
        let patience = if self.cannot_go_back {
            (queue.retention - queue.retention_margin()).saturating_sub(absence.now().since(sent_at))
        } else if self.has_waited.load(Relaxed) {
            Duration::ZERO
        } else {
            // Even an old backlog waits out a restart, rather than be held for hours.
            let away_since = *absence.known.lock().away_since.get_or_insert(absence.now());
            GRACE.min(queue.retention_margin() / 2).saturating_sub(absence.now().since(away_since))
        };
        if let Ok(ready) = timeout(patience, readiness).await {
            return ready;
        }
        if absence.rest_left() == Some(Duration::ZERO) {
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
