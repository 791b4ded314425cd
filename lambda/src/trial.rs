//! Runs a handler and a policy together, in memory and with every wait skipped.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backstop_engine::{Content, Decision, Message, Outcome, Outgoing};
use backstop_host::Policy;
use backstop_queue::{Broker, Driver, Embedded, QueueOptions, Until, Worker};

use crate::{Error, Function};

const QUEUE: &str = "trial";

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
    options: QueueOptions,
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
        Self { function, policy: None, options: QueueOptions::default(), messages: Vec::new() }
    }

    /// Uses the policy in this `.wasm` file.
    #[must_use]
    pub fn policy(self, path: impl AsRef<Path>) -> Self {
        Self { policy: Some(path.as_ref().into()), ..self }
    }

    /// Uses a FIFO queue. Each message then needs a group.
    #[must_use]
    pub fn fifo(mut self) -> Self {
        self.options.fifo = true;
        self
    }

    /// Sets the queue's `maxReceiveCount`, which is otherwise 10.
    #[must_use]
    pub fn max_receives(mut self, count: u32) -> Self {
        self.options.max_receives = Some(count);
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
        let file = Embedded::in_memory()?;
        file.ensure_queue(QUEUE, self.options)?;
        file.load(QUEUE, None, self.messages.into_iter().map(|content| Ok::<_, Error>(Outgoing::from(content))))?;
        let queue = file.describe(QUEUE).await?;
        let dead_letter_queue = queue.redrive.as_ref().map(|redrive| redrive.target.clone()).unwrap_or_default();

        let driver = Driver::builder(Arc::new(file.clone()), Arc::new(policy));
        let driver =
            driver.settings(self.function.settings).clock(file.clock()).store(Arc::new(file.clone())).seed(0).build();
        let until = Until::Drained { file: file.clone(), skip_waits: true };
        let worker = Worker { driver, queue, handler: self.function.handler, until };
        let mut result = TrialResult::default();
        worker.run(std::future::pending(), |report| result.decisions.extend_from_slice(&report.decisions)).await?;

        let handled = result.decisions.iter().filter(|decision| decision.outcome == Outcome::Handled);
        result.handled = handled.map(|decision| decision.message.clone()).collect();
        result.still_waiting = file.describe(QUEUE).await?.depth.total();
        let mut cursor = 0;
        loop {
            let (page, next) = file.browse(&dead_letter_queue, cursor)?;
            if page.is_empty() {
                return Ok(result);
            }
            result
                .dead_letters
                .extend(page.into_iter().map(|delivery| Message::open(dead_letter_queue.as_str(), delivery)));
            cursor = next;
        }
    }
}
