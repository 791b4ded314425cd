//! The batches that a worker has running.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{Arrival, Delivery, HoldCause, Outcome, QueueInfo};
use foldhash::fast::RandomState;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::absence::Absence;
use crate::driver::Crew;
use crate::{Bulk, Driver, Handler, Hide, Report};

const SHORTEST_LEASE: Duration = Duration::from_secs(3);
const CALL_LIMIT: Duration = Duration::from_secs(10);
/// Batches grow while they end sooner than this, so slow messages never queue behind each other.
const BATCH_TIME: Duration = Duration::from_millis(100);

/// Starting a batch costs more than a quick handler does. So a large poll is not dealt into batches with
/// less work than this, beyond the first few.
const LEAST_BATCH_TIME: Duration = Duration::from_millis(1);
const FEW_BATCHES: usize = 10;

/// As many batches run at once as the concurrency allows.
pub(super) struct Batches {
    driver: Driver,
    handler: Arc<dyn Handler>,
    pub(super) absence: Absence,
    queue: Arc<str>,
    fifo: bool,
    lease: Duration,
    running: JoinSet<(Finished, Duration)>,
    crew: Crew,
    early_reports: mpsc::UnboundedReceiver<Report>,
    /// How many messages the next batch should have.
    size: usize,
    /// How long each message took, in the latest batch that only ran its handler.
    time_each: Duration,
}

/// A batch, or a part of a slow one, that has been decided and acknowledged.
pub(super) struct Finished {
    pub(super) report: Report,
    /// The queue's retention, read afresh in an outage.
    pub(super) retention: Option<Duration>,
}

impl Batches {
    pub(super) fn new(driver: Driver, queue: &QueueInfo, handler: Arc<dyn Handler>) -> Self {
        let lease = queue.visibility.max(SHORTEST_LEASE);
        let (crew, early_reports) = Crew::new(driver.settings().concurrency);
        Self {
            crew,
            early_reports,
            absence: Absence::new(&driver, queue, handler.clone()),
            driver,
            handler,
            queue: queue.id.as_str().into(),
            fifo: queue.fifo,
            lease,
            running: JoinSet::new(),
            size: 1,
            time_each: BATCH_TIME,
        }
    }

    /// How long a running batch's messages are hidden at a time.
    pub(super) fn lease(&self) -> Duration {
        self.lease
    }

    pub(super) fn handler_is_away(&self) -> bool {
        self.handler.is_away()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.early_reports.is_empty()
    }

    /// How many more messages it can start on.
    pub(super) fn room(&self) -> usize {
        match self.handler.batch_size() {
            Some(size) => self.free_slots().min(1) * size,
            None => (self.free_slots() * self.size).min(self.driver.broker().limits().batch_entries),
        }
    }

    fn free_slots(&self) -> usize {
        self.driver.settings().concurrency.saturating_sub(self.running.len())
    }

    /// Starts the deliveries in as many batches as are free.
    pub(super) fn share_out(&mut self, deliveries: Vec<Delivery>) {
        let worthwhile = (self.time_each.div_duration_f64(LEAST_BATCH_TIME) * deliveries.len() as f64) as usize;
        let hands = match self.handler.batch_size() {
            Some(_) => 1,
            None => self.free_slots().min(worthwhile.max(FEW_BATCHES)),
        };
        for share in deal(deliveries, self.fifo, hands) {
            self.start_one(share);
        }
    }

    /// Starts the deliveries, if there are any, as one batch.
    pub(super) fn start_one(&mut self, deliveries: Vec<Delivery>) {
        if !deliveries.is_empty() {
            let handler = self.absence.handler_for(&deliveries);
            let arrival = Arrival { queue: self.queue.clone(), fifo: self.fifo, deliveries };
            self.running.spawn(process(self.driver.clone(), arrival, handler, self.lease, self.crew.clone()));
        }
    }

    /// Waits for a batch to end. None if none is running.
    pub(super) async fn next_finished(&mut self) -> Option<Finished> {
        let joined = tokio::select! {
            biased;
            Some(report) = self.early_reports.recv() => return Some(Finished { report, retention: None }),
            joined = self.running.join_next() => joined?,
        };
        let (finished, took) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let decisions = &finished.report.decisions;
        let time_each = took.div_f64(decisions.len().max(1) as f64);
        if decisions.iter().all(|decision| matches!(decision.outcome, Outcome::Handled)) {
            self.time_each = time_each;
        }
        let fitting = BATCH_TIME.div_duration_f64(time_each);
        let most = self.driver.broker().limits().batch_entries;
        self.size = (fitting as usize).clamp(1, most.min(self.size * 2));
        Some(finished)
    }
}

/// Also gives the time that the batch took to decide.
async fn process(
    driver: Driver,
    arrival: Arrival,
    handler: Arc<dyn Handler>,
    lease: Duration,
    crew: Crew,
) -> (Finished, Duration) {
    let (queue, started) = (arrival.queue.clone(), Instant::now());
    let report = driver.process_in_crew(arrival, handler, lease, crew).await;
    let took = started.elapsed();
    driver.acknowledge(&queue, &report, CALL_LIMIT).await;
    hand_back_unstarted(&driver, &queue, &report).await;
    let retention = match report.outage {
        Some(_) => driver.describe(&queue).await.ok().map(|info| info.retention),
        None => None,
    };
    (Finished { report, retention }, took)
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
fn deal(deliveries: Vec<Delivery>, fifo: bool, hands: usize) -> Vec<Vec<Delivery>> {
    let mut sizes = vec![0; hands.min(deliveries.len()).max(1)];
    let mut turns = (0..sizes.len()).cycle();
    let mut next_hand = || turns.next().unwrap_or_default();
    let mut hand_of_group = HashMap::with_capacity_and_hasher(deliveries.len(), RandomState::default());
    let mut hand_of_each = Vec::with_capacity(deliveries.len());
    for delivery in &deliveries {
        let hand = match delivery.content.group.as_ref().filter(|_| fifo) {
            Some(group) => *hand_of_group.entry(group).or_insert_with(&mut next_hand),
            None => next_hand(),
        };
        sizes[hand] += 1;
        hand_of_each.push(hand);
    }
    let mut shares: Vec<_> = sizes.into_iter().map(Vec::with_capacity).collect();
    deliveries.into_iter().zip(hand_of_each).for_each(|(delivery, hand)| shares[hand].push(delivery));
    shares.retain(|share| !share.is_empty());
    shares
}

#[cfg(test)]
mod tests {
    use backstop_engine::Content;

    use super::*;

    #[test]
    fn messages_with_no_group_are_spread_even_on_an_ordered_queue() {
        let delivery = |group: Option<&str>| Delivery {
            content: Content { group: group.map(Into::into), ..Content::default() },
            ..Delivery::default()
        };
        let shares = deal([None, Some("a"), None, Some("a")].map(delivery).into(), true, 10);
        assert_eq!(shares.iter().map(Vec::len).collect::<Vec<_>>(), [1, 2, 1]);
    }
}
