//! The user's code, as the driver calls it.

use std::sync::Arc;

use async_trait::async_trait;
use backstop_engine::{Failure, Grouping, Job, Timestamp};
use futures_util::future::BoxFuture;

/// Does the work of messages. The driver catches its panics and drops its future at `deadline`.
///
/// An async function of one [`Job`] is a handler.
#[async_trait]
pub trait Handler: Send + Sync {
    /// How many jobs it takes in one call.
    fn grouping(&self) -> Grouping {
        Grouping::Alone
    }

    /// How many messages a worker should put in each of its batches, if that is not the worker's to choose.
    fn batch_size(&self) -> Option<usize> {
        None
    }

    /// What to wait for before each call, if anything, such as a process that is starting. No job is
    /// blamed for that time. If it gives false, the rest of the batch is left untried.
    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        None
    }

    /// Whether it can take no jobs for now, like a server that is not listening. A worker then leaves its
    /// queue alone until [`readiness`](Self::readiness) ends.
    fn is_away(&self) -> bool {
        false
    }

    /// What to call in its place for a run of calls, one after another, such as one process of a pool.
    fn for_lane(&self) -> Option<Arc<dyn Handler>> {
        None
    }

    /// Returns one result for each job, in order. Jobs left without a result are run again, each
    /// alone. One that is twice left without a result when alone has failed.
    async fn handle(&self, jobs: &[Job], deadline: Timestamp) -> Vec<Result<(), Failure>>;
}

#[async_trait]
impl<F, Work> Handler for F
where
    F: Fn(Job) -> Work + Send + Sync,
    Work: Future<Output = Result<(), Failure>> + Send,
{
    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(jobs.len());
        for job in jobs {
            results.push(self(job.clone()).await);
        }
        results
    }
}
