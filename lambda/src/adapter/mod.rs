//! Between a Lambda invocation and the driver. The Rust runtime and the wrapper both use this;
//! a function's own code does not need it.

mod check;
mod check_report;
mod event;
mod fleet;
mod metrics;
mod own_events;
mod partial_failures;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{Arrival, Settings, Timestamp, Vars};
use backstop_host::LivePolicy;
use backstop_queue::{Allowance, Aws, Driver, DriverBuilder, DynamoStore, Handler, Report, Sqs};
use serde::Serialize;

pub use self::check::CheckRequest;
use self::check::Checker;
pub use self::check_report::{CheckReport, CheckedPart, Part, Reach};
pub use self::event::Event;
use self::fleet::AutoPause;
use self::metrics::Metrics;
use self::partial_failures::PartialFailures;
use crate::Error;

/// Left for posting the reply.
const REPLY_TIME: Duration = Duration::from_millis(50);

/// What Lambda says about an invocation.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// When Lambda will stop it.
    pub deadline: Timestamp,
    /// The function, with any alias.
    pub function_arn: String,
}

/// The reply that has Lambda delete every record but those listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    /// The records that stay on the queue.
    pub batch_item_failures: Vec<ItemFailure>,
    /// The answer to a check event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckReport>,
}

/// A record that stays on the queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemFailure {
    /// Its message id.
    pub item_identifier: String,
}

/// Fails an invocation, so that Lambda deletes nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvokeError {
    /// The event is something else.
    #[error("the event is not from SQS: {0}. Backstop serves SQS event source mappings")]
    NotSqs(String),
    /// A reply that lists failures might have had them deleted.
    #[error(
        "{0}. So that no failed message is deleted, Backstop deleted the finished ones itself and failed the invocation"
    )]
    PartialFailuresOff(String),
    /// A scheduled probe could not do its job.
    #[error("the probe failed: {0}")]
    Probe(String),
}

impl InvokeError {
    /// Its `errorType`.
    pub fn error_type(&self) -> &'static str {
        match self {
            Self::NotSqs(_) => "Backstop.NotAnSqsEvent",
            Self::PartialFailuresOff(_) => "Backstop.ReportBatchItemFailuresMissing",
            Self::Probe(_) => "Backstop.ProbeFailed",
        }
    }
}

/// One instance of a function.
pub struct Adapter {
    driver: Driver,
    partial_failures: Option<PartialFailures>,
    auto_pause: Option<AutoPause>,
    checker: Option<Checker>,
    metrics: Metrics,
}

impl Adapter {
    /// An adapter on AWS, which is left alone until a message fails. `vars` overrides `settings`,
    /// and `finish` has the last word on the driver.
    pub fn from_vars(
        mut settings: Settings,
        vars: &Vars,
        finish: impl FnOnce(DriverBuilder) -> DriverBuilder,
    ) -> Result<Self, Error> {
        if settings.consumer_version.is_empty() {
            let lambda = |name| std::env::var(name).unwrap_or_default();
            settings.consumer_version =
                format!("{}:{}", lambda("AWS_LAMBDA_FUNCTION_NAME"), lambda("AWS_LAMBDA_FUNCTION_VERSION"));
        }
        let settings = settings.overridden_by(vars)?;
        let aws = Aws::default();
        let policy = LivePolicy::from_env(aws.clone()).map_err(|error| Error::Policy(error.into()))?;
        let checker = Some(Checker::new(&aws, &policy, vars));
        let mut driver = Driver::builder(Arc::new(Sqs::new(aws.clone())), Arc::new(policy));
        if settings.needs_store() {
            let table = vars.text(DynamoStore::TABLE_VARIABLE).ok_or(Error::NoStateTable)?;
            driver = driver.store(Arc::new(DynamoStore::new(aws.clone(), table)));
        }
        Ok(Self {
            driver: finish(driver.settings(settings)).build(),
            auto_pause: Some(AutoPause::from_vars(&aws, vars)?),
            checker,
            partial_failures: Some(PartialFailures::new(aws)),
            metrics: Metrics::from_vars(vars)?,
        })
    }

    /// An adapter with no control plane and no metrics, whose caller honours partial failures.
    pub fn offline(driver: Driver) -> Self {
        Self { driver, partial_failures: None, auto_pause: None, checker: None, metrics: Metrics::default() }
    }

    /// Its driver.
    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// Serves one invocation, and returns before its deadline.
    pub async fn invoke(
        &self,
        event: Event,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Result<Reply, InvokeError> {
        let Event::Batches(batches) = event else {
            return Box::pin(self.answer_own_event(event, invocation, handler)).await;
        };
        let mut reports = Vec::with_capacity(batches.len());
        for arrival in batches {
            reports.push((arrival.queue.clone(), self.process(arrival, invocation, handler.clone()).await));
        }

        let mut reply = Reply::default();
        let mut listed = HashSet::new();
        for (queue, report) in &reports {
            let staying = report.decisions.iter().filter(|decision| !decision.outcome.releases());
            let ids = staying.map(|decision| &decision.message.delivery.id).filter(|id| listed.insert(*id));
            let before = reply.batch_item_failures.len();
            reply.batch_item_failures.extend(ids.map(|id| ItemFailure { item_identifier: id.clone() }));
            if reply.batch_item_failures.len() > before {
                Box::pin(self.before_listing_failures(queue, &reports, invocation)).await?;
            }
            if let (Some(pausing), Some(outage)) = (&self.auto_pause, report.outage) {
                Box::pin(pausing.consider(self, queue, report, outage, invocation)).await;
            }
        }
        Ok(reply)
    }

    async fn process(&self, arrival: Arrival, invocation: &Invocation, handler: Arc<dyn Handler>) -> Report {
        let queue = arrival.queue.clone();
        let report = self.driver.process(arrival, handler, Allowance::Until(invocation.deadline - REPLY_TIME)).await;
        self.metrics.record(&queue, &report, self.driver.clock().now());
        report
    }

    fn time_left(&self, invocation: &Invocation) -> Duration {
        self.driver.clock().until(invocation.deadline - REPLY_TIME)
    }

    /// Makes sure that Lambda will read the list, since otherwise it deletes the whole batch.
    async fn before_listing_failures(
        &self,
        queue: &str,
        reports: &[(Arc<str>, Report)],
        invocation: &Invocation,
    ) -> Result<(), InvokeError> {
        let Some(setting) = &self.partial_failures else { return Ok(()) };
        let now = self.driver.clock().now();
        let Err(problem) = setting.confirm(&invocation.function_arn, queue, now, self.time_left(invocation) / 2).await
        else {
            return Ok(());
        };
        tracing::error!(
            event = "partial_failures_off",
            queue,
            problem,
            "failing the invocation, so that no failed message is deleted"
        );
        for (queue, report) in reports {
            self.driver.acknowledge(queue, report, self.time_left(invocation)).await;
        }
        Err(InvokeError::PartialFailuresOff(problem))
    }
}
