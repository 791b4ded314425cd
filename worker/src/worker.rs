//! A Rust handler as a long-running consumer.

use std::sync::Arc;

use backstop_aws::Aws;
use backstop_driver::vars_from_env;
use backstop_embedded::QueueOptions;
use backstop_lambda::settings::Program;
use backstop_lambda::{Function, HandlerError, Input};
use tokio::runtime::Handle;

use crate::Error;
use crate::setup::{self, End, Setup, stop_signal};
use crate::threads::ThreadForEachLane;

/// Gives each message of `queue` to `handle`, until Ctrl-C or SIGTERM. See [`Input`] and [`Worker::new`].
pub async fn run<F, I, Work, E>(queue: impl Into<String>, handle: F) -> Result<(), Error>
where
    F: Fn(I) -> Work + Send + Sync + 'static,
    I: Input + Send,
    Work: Future<Output = Result<(), E>> + Send,
    E: Into<HandlerError>,
{
    Worker::new(queue, Function::new(handle)).run().await
}

/// A [`Function`] on a queue. `BACKSTOP_*` variables override the function's settings, and name the policy.
///
/// ```no_run
/// # use backstop_worker::{Function, HandlerError, Worker};
/// # async fn handle(_: String) -> Result<(), HandlerError> { Ok(()) }
/// # async fn serve() -> Result<(), backstop_worker::Error> {
/// let function = Function::new(handle).configure(|settings| settings.concurrency = 50);
/// Worker::new("orders", function).metrics("127.0.0.1:9464").run().await
/// # }
/// ```
pub struct Worker {
    queue: String,
    function: Function,
    metrics: Option<String>,
    end: End,
}

impl Worker {
    /// `queue` is any QUEUE that `backstop run` takes. An embedded queue is made if it is not there.
    pub fn new(queue: impl Into<String>, function: Function) -> Self {
        Self { queue: queue.into(), function, metrics: None, end: End::Never }
    }

    /// Serves `/metrics` and `/health` on this `HOST:PORT`.
    #[must_use]
    pub fn metrics(self, address: impl Into<String>) -> Self {
        Self { metrics: Some(address.into()), ..self }
    }

    /// Stops when the queue is empty, too.
    #[must_use]
    pub fn until_empty(self) -> Self {
        Self { end: End::WhenEmpty, ..self }
    }

    /// Runs until Ctrl-C or SIGTERM, and then lets running handlers end. A second signal gives up on them.
    pub async fn run(self) -> Result<(), Error> {
        let first_signal = stop_signal().map_err(Error::Signals)?;
        let (stop, stopping) = tokio::sync::oneshot::channel();
        let second_signal = async {
            first_signal.await;
            let next = stop_signal().map_err(Error::Signals)?;
            stop.send(()).ok();
            next.await;
            Err(Error::Interrupted)
        };
        tokio::select! {
            ended = self.run_until(async { stopping.await.unwrap_or_default() }) => ended,
            interrupted = second_signal => interrupted,
        }
    }

    /// Runs until `stop` ends, and then lets running handlers end. It leaves signals to your program.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let vars = vars_from_env();
        let has_concurrency = self.function.is_configured() || vars.text("BACKSTOP_CONCURRENCY").is_some();
        let (handler, settings) = self.function.into_parts();
        let program = std::env::current_exe().unwrap_or_default();
        let setup = Setup {
            queue: self.queue,
            settings: setup::settings(settings, &program.file_name().unwrap_or_default().to_string_lossy(), &vars)?,
            takes_brokers_concurrency: !has_concurrency,
            aws: Aws::new(None, None),
            policy: None,
            create: Some(QueueOptions::default()),
            end: self.end,
            metrics: self.metrics,
            logs_every_decision: true,
            lane_threads: Some(Arc::new(ThreadForEachLane::new(Handle::current()))),
        };
        Program::Worker.admit(&vars)?;
        let ready = setup.open().await?;
        backstop_lambda::settings::warn_of_unknown_names(&vars);
        ready.run(handler, stop, |_| ()).await.map(drop)
    }
}
