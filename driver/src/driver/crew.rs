//! How the batches of one worker share its concurrency.
//!
//! Each batch has one lane, which is the cheapest way to run quick handlers. A batch that is overdue
//! reports what it has finished and takes further lanes, so that a slow call delays no other message.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::{CALL_LIMIT, Driver, Report, Run};

/// A worker sizes its batches to take a tenth of this.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);

/// What the batches of one worker share.
#[derive(Clone)]
pub(crate) struct Crew {
    /// A permit for each lane that may run.
    turns: Arc<Semaphore>,
    early_reports: mpsc::UnboundedSender<Report>,
}

impl Crew {
    /// Also gives the reports of overdue batches, on messages that have been acknowledged.
    pub(crate) fn new(concurrency: usize) -> (Self, mpsc::UnboundedReceiver<Report>) {
        let (early_reports, receiver) = mpsc::unbounded_channel();
        (Self { turns: Arc::new(Semaphore::new(concurrency)), early_reports }, receiver)
    }
}

impl Run {
    /// [`work`](Self::work), for a batch of a worker.
    pub(super) async fn work_in_crew(self: &Arc<Self>, crew: &Crew, tasks: &mut JoinSet<()>) {
        let clock = &self.parts.clock;
        let (mut next_look, mut is_overdue) = (clock.now() + OVERDUE_AFTER, false);
        loop {
            if clock.now() >= next_look {
                Box::pin(self.report_early(crew)).await;
                (next_look, is_overdue) = (clock.now() + OVERDUE_AFTER, true);
            }
            let renew_at = self.renew_if_due().await;
            if !self.may_start() {
                return self.batch.lock().close();
            }
            let is_idle = self.lanes.running() == 0;
            let has_jobs = self.with(|batch, tracker, now| batch.has_jobs(tracker, now));
            if is_idle && !has_jobs {
                return;
            }
            let wants_lane = has_jobs && (is_idle || is_overdue && self.lanes.free() > 0);
            let limit = clock.until(self.timetable.cutoff.min(renew_at).min(next_look));
            tokio::select! {
                biased;
                Ok(turn) = crew.turns.clone().acquire_owned(), if wants_lane => {
                    self.add_lane(tasks, Some(turn));
                    is_overdue = false;
                }
                _ = self.lanes.changed_within(limit) => {}
            }
        }
    }

    async fn report_early(&self, crew: &Crew) {
        if self.batch.lock().has_intents() {
            self.settle().await;
        }
        self.store_keys().await;
        let decisions = self.with(|batch, tracker, _| batch.take_settled(tracker));
        if !decisions.is_empty() {
            let report = self.report(decisions).await;
            Driver(self.parts.clone()).acknowledge(&self.queue.id, &report, CALL_LIMIT).await;
            // Only a worker that has been dropped is not listening.
            crew.early_reports.send(report).ok();
        }
    }
}
