//! A function's runtimes, driven with no Lambda.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Clock, Handler};
use backstop_engine::{Failure, Grouping, Job, Settings, Timestamp};
use futures_util::future::BoxFuture;
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};

use super::api::{self, DEADLINE, FUNCTION_ARN, REQUEST_ID};
use super::caller::Caller;
use super::pool::{Loan, Pool};
use super::records::{LOCAL_ACCOUNT, LOCAL_REGION, Records};
use super::{Mode, WrapError};
use crate::input::text;
use crate::typed::undecodable;

const NAME: &str = "local";
/// What runtimes expect Lambda to have set.
const VARIABLES: [(&str, &str); 5] = [
    ("AWS_LAMBDA_FUNCTION_NAME", NAME),
    ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
    ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024"),
    ("AWS_LAMBDA_LOG_GROUP_NAME", "/aws/lambda/local"),
    ("AWS_LAMBDA_LOG_STREAM_NAME", NAME),
];

/// A [`Handler`] that gives messages to Lambda runtimes as SQS events, just as `backstop-wrap` does.
///
/// Each batch has a runtime to itself, as it would have an instance on Lambda.
pub struct LocalFunction(Arc<Shared>);

struct Shared {
    pool: Arc<Pool>,
    grouping: Grouping,
    batch_size: Option<usize>,
    timeout: Duration,
    calls: AtomicU64,
    failed_start: Mutex<Option<WrapError>>,
    start_failed: Notify,
}

impl LocalFunction {
    /// Starts one runtime that `command` makes, and waits until it has loaded its handler. More start when
    /// they are needed, up to the concurrency. `batch_size` is that of the function's mapping, if known.
    pub async fn start(
        command: impl Fn() -> Command + Send + Sync + 'static,
        mode: Mode,
        batch_size: Option<usize>,
        settings: &Settings,
    ) -> Result<Self, WrapError> {
        let as_on_lambda = move || {
            let mut command = command();
            command.envs(VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
            command
        };
        let pool = Pool::new(as_on_lambda, settings.concurrency);
        pool.lend().await.caller().runtime.ready().await?;
        let grouping = match (mode, batch_size) {
            // The handler may sit behind a mapping whose batches are of one.
            (Mode::Auto, None) => Grouping::Alone,
            _ => mode.grouping(),
        };
        Ok(Self(Arc::new(Shared {
            pool,
            grouping,
            batch_size,
            timeout: settings.handler_timeout.unwrap_or_default(),
            calls: 0.into(),
            failed_start: None.into(),
            start_failed: Notify::new(),
        })))
    }

    /// Waits until a runtime cannot be started, and says why.
    pub async fn broken(&self) -> WrapError {
        loop {
            self.0.start_failed.notified().await;
            if let Some(error) = self.0.failed_start.lock().take() {
                return error;
            }
        }
    }

    /// Kills every runtime and whatever they started.
    pub fn kill(&self) {
        self.0.pool.kill();
    }

    fn instance(&self) -> LocalInstance {
        LocalInstance { function: self.0.clone(), loan: OnceCell::new() }
    }
}

#[async_trait]
impl Handler for LocalFunction {
    fn grouping(&self) -> Grouping {
        self.0.grouping
    }

    fn batch_size(&self) -> Option<usize> {
        self.0.batch_size
    }

    fn for_lane(&self) -> Option<Arc<dyn Handler>> {
        Some(Arc::new(self.instance()))
    }

    async fn handle(&self, jobs: &[Job], deadline: Timestamp) -> Vec<Result<(), Failure>> {
        self.instance().handle(jobs, deadline).await
    }
}

/// Keeps one runtime for a whole lane, so that the repeat after a crash is the first call of a fresh process.
struct LocalInstance {
    function: Arc<Shared>,
    loan: OnceCell<Loan>,
}

impl LocalInstance {
    async fn caller(&self) -> &Caller {
        self.loan.get_or_init(|| self.function.pool.lend()).await.caller()
    }
}

#[async_trait]
impl Handler for LocalInstance {
    fn grouping(&self) -> Grouping {
        self.function.grouping
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        Some(Box::pin(async {
            let Err(error) = self.caller().await.runtime.ready().await else { return true };
            *self.function.failed_start.lock() = Some(error);
            self.function.start_failed.notify_one();
            false
        }))
    }

    // The driver's deadline is on the queue's clock, which may have skipped ahead of the runtime's.
    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        // An SQS event holds only text. With no results, each job of a batch is run alone.
        if let Some(error) = jobs.iter().find_map(|job| text(job).err()) {
            return if jobs.len() == 1 { vec![Err(undecodable(error))] } else { Vec::new() };
        }
        let call = self.function.calls.fetch_add(1, Ordering::Relaxed);
        let mut headers = api::json_headers();
        for (name, value) in [
            (REQUEST_ID, format!("{:08x}-0000-4000-8000-{call:012x}", std::process::id())),
            (DEADLINE, (Clock::default().now() + self.function.timeout).as_millis().to_string()),
            (FUNCTION_ARN, format!("arn:aws:lambda:{LOCAL_REGION}:{LOCAL_ACCOUNT}:function:{NAME}")),
        ] {
            headers.insert(name, HeaderValue::try_from(value).expect("it is plain ASCII"));
        }
        let ids = jobs.iter().map(|job| job.message.id());
        self.caller().await.call(&headers, Records::default().event(jobs), ids).await.results(jobs)
    }
}
