//! A runtime, as the driver calls it during one invocation.

use std::sync::Arc;

use async_trait::async_trait;
use backstop_engine::{Failure, Job, SettingError, Timestamp, Vars};
use backstop_queue::Handler;
use futures_util::future::BoxFuture;
use http::HeaderMap;

use super::answer;
use super::records::Records;
use super::runtime::Runtime;

/// How many records a wrapped handler gets at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// One, so that whatever it throws belongs to that record.
    #[default]
    Record,
    /// All that may run, which on FIFO is one of each group.
    Batch,
}

impl Mode {
    /// Reads `BACKSTOP_MODE`.
    pub fn from_vars(vars: &Vars) -> Result<Self, SettingError> {
        let mode = vars.parse("BACKSTOP_MODE", |text| match text.to_lowercase().as_str() {
            "record" => Ok(Self::Record),
            "batch" => Ok(Self::Batch),
            _ => Err("use record or batch".into()),
        });
        mode.map(Option::unwrap_or_default)
    }

    pub(super) fn width(self) -> usize {
        match self {
            Self::Record => 1,
            Self::Batch => usize::MAX,
        }
    }
}

pub(super) struct Wrapped {
    pub(super) runtime: Arc<Runtime>,
    pub(super) mode: Mode,
    pub(super) headers: HeaderMap,
    pub(super) records: Records,
}

#[async_trait]
impl Handler for Wrapped {
    fn width(&self) -> usize {
        self.mode.width()
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        Some(Box::pin(async { self.runtime.ready().await.inspect_err(log_failed_restart).is_ok() }))
    }

    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        answer::results(jobs, self.runtime.call(&self.headers, self.records.event(jobs)).await)
    }
}

pub(super) fn log_failed_restart(problem: &super::WrapError) {
    tracing::error!(event = "runtime_failed", %problem, "the runtime did not start again, so messages stay untried");
}
