//! A function's runtime, driven with no Lambda.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Clock, Handler};
use backstop_engine::{Failure, Grouping, Job, Timestamp};
use futures_util::future::BoxFuture;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::api::{self, DEADLINE, FUNCTION_ARN, REQUEST_ID};
use super::caller::Caller;
use super::records::{LOCAL_ACCOUNT, LOCAL_REGION, Records};
use super::runtime::Runtime;
use super::{Mode, WrapError};

const NAME: &str = "local";
/// What runtimes expect Lambda to have set.
const VARIABLES: [(&str, &str); 5] = [
    ("AWS_LAMBDA_FUNCTION_NAME", NAME),
    ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
    ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024"),
    ("AWS_LAMBDA_LOG_GROUP_NAME", "/aws/lambda/local"),
    ("AWS_LAMBDA_LOG_STREAM_NAME", NAME),
];

/// A [`Handler`] that gives messages to a Lambda runtime as SQS events, just as `backstop-wrap` does.
pub struct LocalFunction {
    caller: Caller,
    mode: Mode,
    batch_size: Option<usize>,
    timeout: Duration,
    calls: AtomicU64,
    failed_restart: Mutex<Option<WrapError>>,
    restart_failed: Notify,
}

impl LocalFunction {
    /// Starts the runtime that `command` makes, and waits until it has loaded its handler.
    /// The handler is told that each call has `timeout`. `batch_size` is that of its mapping, if known.
    pub async fn start(
        command: impl Fn() -> Command + Send + Sync + 'static,
        mode: Mode,
        batch_size: Option<usize>,
        timeout: Duration,
    ) -> Result<Self, WrapError> {
        let as_on_lambda = move || {
            let mut command = command();
            command.envs(VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
            command
        };
        let runtime = Runtime::new(as_on_lambda, None);
        runtime.ready().await?;
        Ok(Self {
            caller: Caller::new(runtime),
            mode,
            batch_size,
            timeout,
            calls: 0.into(),
            failed_restart: None.into(),
            restart_failed: Notify::new(),
        })
    }

    /// Waits until the runtime has ended and cannot be started again, and says why.
    pub async fn broken(&self) -> WrapError {
        loop {
            self.restart_failed.notified().await;
            if let Some(error) = self.failed_restart.lock().take() {
                return error;
            }
        }
    }

    /// Kills the runtime and whatever it started.
    pub fn kill(&self) {
        self.caller.runtime.kill();
    }
}

#[async_trait]
impl Handler for LocalFunction {
    fn grouping(&self) -> Grouping {
        match (self.mode, self.batch_size) {
            // The handler may sit behind a mapping whose batches are of one.
            (Mode::Auto, None) => Grouping::Alone,
            _ => self.mode.grouping(),
        }
    }

    fn batch_size(&self) -> Option<usize> {
        self.batch_size
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        Some(Box::pin(async {
            let Err(error) = self.caller.runtime.ready().await else { return true };
            *self.failed_restart.lock() = Some(error);
            self.restart_failed.notify_one();
            false
        }))
    }

    // The driver's deadline is on the queue's clock, which may have skipped ahead of the runtime's.
    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        let call = self.calls.fetch_add(1, Ordering::Relaxed);
        let mut headers = api::json_headers();
        for (name, value) in [
            (REQUEST_ID, format!("{:08x}-0000-4000-8000-{call:012x}", std::process::id())),
            (DEADLINE, (Clock::default().now() + self.timeout).as_millis().to_string()),
            (FUNCTION_ARN, format!("arn:aws:lambda:{LOCAL_REGION}:{LOCAL_ACCOUNT}:function:{NAME}")),
        ] {
            headers.insert(name, HeaderValue::try_from(value).expect("it is plain ASCII"));
        }
        let ids = jobs.iter().map(|job| job.message.id());
        self.caller.call(&headers, Records::default().event(jobs), ids).await.results(jobs)
    }
}
