//! One call to a runtime, and what it says of each record.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use backstop_engine::{Failure, Job, Stage};
use bytes::Bytes;
use http::HeaderMap;

use super::WrapError;
use super::answer::{self, Reading};
use super::runtime::{Answer, Runtime};

/// A runtime, and whether an earlier call could be to blame for its next crash.
pub(super) struct Caller {
    pub(super) runtime: Runtime,
    has_served: AtomicBool,
}

pub(super) struct Called {
    pub(super) answer: Result<Answer, WrapError>,
    pub(super) reading: Reading,
    /// Whether it crashed in a process that had served other calls, any of which may have left work running.
    crashed_in_used_process: bool,
}

impl Caller {
    pub(super) fn new(runtime: Runtime) -> Self {
        Self { runtime, has_served: AtomicBool::new(false) }
    }

    /// Notes a call that was made to the runtime directly.
    pub(super) fn served_another_event(&self) {
        self.has_served.store(true, Relaxed);
    }

    /// `ids` are those of the records in `event`.
    pub(super) async fn call<'a>(
        &self,
        headers: &HeaderMap,
        event: Bytes,
        ids: impl Iterator<Item = &'a str>,
    ) -> Called {
        // A call that is dropped, or crashes, ends the process.
        let was_used = self.has_served.swap(false, Relaxed);
        let answer = self.runtime.call(headers, event).await;
        let reading = answer::read(&answer, ids);
        let crashed = matches!(&reading, Reading::Failed(failure) if failure.stage == Stage::Crash);
        self.has_served.store(!crashed, Relaxed);
        Called { answer, reading, crashed_in_used_process: crashed && was_used }
    }
}

impl Called {
    /// The result of each job, as far as the call tells. The driver runs the others again, each alone.
    pub(super) fn results(&self, jobs: &[Job]) -> Vec<Result<(), Failure>> {
        match &self.reading {
            Reading::Listed(list) => {
                let ordered = jobs.iter().any(|job| job.message.delivery.sequence.is_some());
                list.results(jobs.iter().map(|job| job.message.id()), ordered)
            }
            Reading::Failed(failure) if jobs.len() == 1 && !self.crashed_in_used_process => vec![Err(failure.clone())],
            Reading::Failed(_) if jobs.len() == 1 => Vec::new(),
            Reading::Failed(failure) => {
                let (records, stage) = (jobs.len(), failure.stage.as_str());
                tracing::warn!(
                    event = "batch_split",
                    records,
                    stage,
                    "the whole call failed, so no record is blamed until it fails alone"
                );
                Vec::new()
            }
        }
    }
}
