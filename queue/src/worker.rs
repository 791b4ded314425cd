//! Polls a queue and feeds the driver, where there is no Lambda to do so.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{Arrival, Delivery, HoldCause, Outcome, QueueInfo, Timestamp};
use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::{Allowance, Bulk, Driver, Embedded, Error, Handler, Hide, Receive, Report, Result};

const LONG_POLL: Duration = Duration::from_secs(20);
const SHORTEST_LEASE: Duration = Duration::from_secs(3);
const CALL_LIMIT: Duration = Duration::from_secs(10);
/// Batches grow while they end sooner than this, so slow messages never queue behind each other.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// With waits skipped, an outage cannot end by itself: give up after this many fruitless probes.
const TRIAL_PROBES: u32 = 120;

/// When a worker stops by itself.
#[derive(Clone)]
pub enum Until {
    /// Never.
    Stopped,
    /// When a long poll finds nothing and the queue reports no messages.
    Empty,
    /// When this embedded queue is empty.
    Drained {
        /// The file that holds the queue.
        file: Embedded,
        /// Whether to move its clock past each wait.
        skip_waits: bool,
    },
}

/// Why a worker stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The queue is empty.
    Empty,
    /// It was told to.
    Asked,
    /// Waits were being skipped, and every attempt kept failing.
    Outage,
}

/// A long-running consumer of one queue. While the breaker is open it receives only its probes.
pub struct Worker {
    /// Decides on the messages.
    pub driver: Driver,
    /// The queue.
    pub queue: QueueInfo,
    /// Does the work.
    pub handler: Arc<dyn Handler>,
    /// When to stop.
    pub until: Until,
}

enum Poll {
    Got(Vec<Delivery>),
    Empty,
}

impl Worker {
    /// Runs until it is done or `stop` ends, and then lets running handlers finish.
    pub async fn run(&self, stop: impl Future<Output = ()>, mut on_report: impl FnMut(&Report)) -> Result<Stop> {
        let slots = self.driver.settings().concurrency;
        let mut stop = pin!(stop);
        let mut batches: JoinSet<(Report, Duration)> = JoinSet::new();
        let mut polling = pin!(Fuse::terminated());
        let mut batch_size = 1;
        let mut fruitless_probes = 0;
        // Set while the last poll of an embedded queue found nothing and nothing has ended since.
        let mut starved = false;

        let end = loop {
            let free = slots.saturating_sub(batches.len());
            let probing = self.driver.outage(&self.queue.id).is_some();
            if polling.is_terminated() && free > 0 && (batches.is_empty() || !probing && !starved) {
                polling.set(self.poll(free * batch_size, batches.is_empty()).fuse());
            }
            tokio::select! {
                biased;
                () = &mut stop => break Ok(Stop::Asked),
                Some(joined) = batches.join_next() => {
                    let (report, took) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    let most = self.driver.broker().limits().batch_entries;
                    let fitting = BATCH_TIME.div_duration_f64(took) * report.decisions.len() as f64;
                    batch_size = (fitting as usize).clamp(1, most.min(batch_size * 2));
                    let progressed = report.decisions.iter().any(|d| d.outcome.releases() && !matches!(d.outcome, Outcome::Waiting { .. }));
                    fruitless_probes = if progressed || report.outage.is_none() { 0 } else { fruitless_probes + 1 };
                    starved = false;
                    on_report(&report);
                    if fruitless_probes >= TRIAL_PROBES && matches!(self.until, Until::Drained { skip_waits: true, .. }) {
                        break Ok(Stop::Outage);
                    }
                }
                polled = &mut polling, if !polling.is_terminated() => match polled {
                    Ok(Poll::Got(deliveries)) => {
                        starved = deliveries.is_empty() && matches!(self.until, Until::Drained { .. });
                        for share in share_out(deliveries, self.queue.fifo, slots.saturating_sub(batches.len())) {
                            batches.spawn(self.process(share));
                        }
                    }
                    Ok(Poll::Empty) => break Ok(Stop::Empty),
                    Err(error) => break Err(error),
                },
                () = sleep(BATCH_TIME), if starved => starved = false,
            }
        };
        self.driver.wind_down();
        for (report, _) in batches.join_all().await {
            on_report(&report);
        }
        end
    }

    fn lease(&self) -> Duration {
        self.queue.visibility.max(SHORTEST_LEASE)
    }

    /// `idle` says that no batch is running, so nothing but time can change the queue.
    async fn poll(&self, mut max: usize, idle: bool) -> Result<Poll> {
        let outage = self.driver.outage(&self.queue.id);
        if idle && let Until::Drained { file, .. } = &self.until {
            let Some(due) = file.next_due(&self.queue.id)? else { return Ok(Poll::Empty) };
            // Another process may send something sooner.
            self.wait_until(due, Duration::from_secs(1)).await?;
        }
        if let Some(outage) = outage {
            self.wait_until(outage.next_probe, Duration::MAX).await?;
            max = 1;
        }
        let stops_when_empty = idle && matches!(self.until, Until::Empty);
        let wait = match self.until {
            Until::Stopped => LONG_POLL,
            Until::Empty => Duration::from_secs(2),
            Until::Drained { .. } => Duration::ZERO,
        };
        let broker = self.driver.broker();
        match broker.receive(&self.queue.id, Receive { max, wait, visibility: self.lease() }).await {
            Ok(none)
                if none.is_empty() && stops_when_empty && broker.describe(&self.queue.id).await?.depth.total() == 0 =>
            {
                Ok(Poll::Empty)
            }
            Ok(deliveries) => Ok(Poll::Got(deliveries)),
            Err(problem @ (Error::Unavailable(_) | Error::OverLimit(_))) => {
                tracing::warn!(event = "receive_failed", queue = self.queue.id, %problem, "will poll again");
                sleep(Duration::from_secs(5)).await;
                Ok(Poll::Got(Vec::new()))
            }
            Err(error) => Err(error),
        }
    }

    async fn wait_until(&self, moment: Timestamp, longest_sleep: Duration) -> Result<()> {
        let wait = self.driver.clock().until(moment);
        match &self.until {
            _ if wait.is_zero() => {}
            Until::Drained { file, skip_waits: true } => file.skip_to(moment)?,
            _ => sleep(wait.min(longest_sleep)).await,
        }
        Ok(())
    }

    fn process(&self, deliveries: Vec<Delivery>) -> impl Future<Output = (Report, Duration)> + use<> {
        let (driver, handler, lease) = (self.driver.clone(), self.handler.clone(), self.lease());
        let arrival = Arrival { queue: self.queue.id.as_str().into(), fifo: self.queue.fifo, deliveries };
        async move {
            let (queue, started) = (arrival.queue.clone(), Instant::now());
            let report = driver.process_in_lanes(arrival, handler, Allowance::Lease(lease), 1).await;
            let took = started.elapsed();
            driver.acknowledge(&queue, &report, CALL_LIMIT).await;
            hand_back_unstarted(&driver, &queue, &report).await;
            (report, took)
        }
    }
}

/// Shows at once what a stop left unstarted. Should this fail, the lease runs out instead.
async fn hand_back_unstarted(driver: &Driver, queue: &str, report: &Report) {
    let unstarted =
        |outcome: &Outcome| matches!(outcome, Outcome::Waiting { hold: Some(HoldCause::Deadline), delay: None, .. });
    if !report.decisions.iter().any(|decision| unstarted(&decision.outcome)) {
        return;
    }
    let left =
        report.decisions.iter().filter(|decision| matches!(decision.outcome, Outcome::Waiting { delay: None, .. }));
    let hides: Vec<_> = left
        .map(|decision| Hide { receipt: decision.message.delivery.receipt.clone(), duration: Duration::ZERO })
        .collect();
    Bulk::new(driver.broker(), queue, CALL_LIMIT).hide(&hides).await;
}

/// Deals deliveries into at most `hands` batches, keeping each FIFO group together and in order.
fn share_out(deliveries: Vec<Delivery>, fifo: bool, hands: usize) -> Vec<Vec<Delivery>> {
    let mut shares = vec![Vec::new(); hands.max(1)];
    let mut hand_of_group = HashMap::new();
    for (place, delivery) in deliveries.into_iter().enumerate() {
        let groups = hand_of_group.len();
        let turn = if fifo { *hand_of_group.entry(delivery.content.group.clone()).or_insert(groups) } else { place };
        shares[turn % hands.max(1)].push(delivery);
    }
    shares.retain(|share| !share.is_empty());
    shares
}
