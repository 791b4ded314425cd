//! The user's code, as the driver calls it.

use async_trait::async_trait;
use backstop_engine::{Failure, Job, Timestamp};

/// Does the work of messages. The driver catches its panics and drops its future at `deadline`.
///
/// An async function of one [`Job`] is a handler.
#[async_trait]
pub trait Handler: Send + Sync {
    /// Most jobs that it takes in one call.
    fn width(&self) -> usize {
        1
    }

    /// Returns one result for each job, in order. A missing result counts as a failure.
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
