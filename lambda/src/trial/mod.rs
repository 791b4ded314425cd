//! Runs a handler and a policy together, in memory and with every wait skipped.

mod queue;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backstop_driver::{Driver, MemoryStore, Until, Worker};
use backstop_engine::{Content, Decision, Message, Outcome};
use backstop_host::Policy;

use self::queue::TrialQueue;
use crate::{Error, Function};

/// Tests a [`Function`] with the real engine and a real policy, and no AWS.
///
/// ```
/// use backstop_lambda::{Class, Function, HandlerError, Json, Trial};
///
/// async fn handle(Json(_quantity): Json<u32>) -> Result<(), HandlerError> {
///     Ok(())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), backstop_lambda::Error> {
/// let result = Trial::new(Function::new(handle)).send("3").send("three").run().await?;
///
/// assert_eq!(result.handled[0].body(), "3");
/// let context = result.dead_letters[0].context.as_ref().unwrap();
/// assert_eq!((context.class, context.attempts), (Class::Permanent, 1));
/// # Ok(()) }
/// ```
pub struct Trial {
    function: Function,
    policy: Option<PathBuf>,
    fifo: bool,
    max_receives: u32,
    messages: Vec<Content>,
}

/// How a [`Trial`] ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TrialResult {
    /// The messages that the handler finished, in that order.
    pub handled: Vec<Arc<Message>>,
    /// The dead letters, each with its context.
    pub dead_letters: Vec<Message>,
    /// Messages that the outage guard was still holding when the trial gave up.
    pub still_waiting: u64,
    /// Every decision, with the delay of each retry.
    pub decisions: Vec<Decision>,
}

impl Trial {
    /// A trial with the stock policy, on a standard queue. It ignores `BACKSTOP_*` variables.
    pub fn new(function: Function) -> Self {
        Self { function, policy: None, fifo: false, max_receives: 10, messages: Vec::new() }
    }

    /// Uses the policy in this `.wasm` file.
    #[must_use]
    pub fn policy(self, path: impl AsRef<Path>) -> Self {
        Self { policy: Some(path.as_ref().into()), ..self }
    }

    /// Uses a FIFO queue. Each message then needs a group.
    #[must_use]
    pub fn fifo(mut self) -> Self {
        self.fifo = true;
        self
    }

    /// Sets the queue's `maxReceiveCount`, which is otherwise 10.
    #[must_use]
    pub fn max_receives(mut self, count: u32) -> Self {
        self.max_receives = count;
        self
    }

    /// Adds a message with this body.
    #[must_use]
    pub fn send(self, body: impl Into<String>) -> Self {
        self.send_content(Content::new(body))
    }

    /// Adds a message with attributes or a group.
    #[must_use]
    pub fn send_content(mut self, content: Content) -> Self {
        self.messages.push(content);
        self
    }

    /// Runs until the queue is empty, or every attempt has failed for an hour of queue time.
    pub async fn run(self) -> Result<TrialResult, Error> {
        let policy = self.policy.map_or_else(Policy::stock, |path| Policy::from_file(&path));
        let policy = policy.map_err(|error| Error::Policy(error.into()))?;
        let queue = TrialQueue::new(self.fifo, self.max_receives);
        self.messages.into_iter().try_for_each(|content| queue.put(&content.into()))?;

        let driver = Driver::builder(Arc::new(queue.clone()), Arc::new(policy)).settings(self.function.settings);
        let driver = driver.clock(queue.clock()).store(Arc::new(MemoryStore::default())).seed(0).build();
        let until = Until::Drained { timeline: Arc::new(queue.clone()), skip_waits: true };
        let worker = Worker { driver, queue: queue.info(), handler: self.function.handler, until };
        let mut decisions = Vec::new();
        worker.run(std::future::pending(), |report| decisions.extend_from_slice(&report.decisions)).await?;

        let handled = decisions.iter().filter(|decision| decision.outcome == Outcome::Handled);
        let handled = handled.map(|decision| decision.message.clone()).collect();
        Ok(TrialResult {
            handled,
            dead_letters: queue.dead_letters(),
            still_waiting: queue.info().depth.total(),
            decisions,
        })
    }
}
