//! Observe mode. The handler runs as it would without Backstop, and then its results are played to
//! a driver whose queue calls go nowhere.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{
    Allowance, Broker, Driver, DriverBuilder, Entries, Error, Handler, Hide, Receive, Report, Result, Sink, Source,
};
use backstop_engine::{
    Action, Arrival, Case, Class, Delivery, Failure, History, Job, Limits, Message, Order, Outgoing, Policies,
    QueueInfo, Settings, Verdict,
};

use super::{Adapter, Invocation, Metric};

/// How many records of a batch that threw are put to the policy as its possible cause.
const MOST_SUSPECTS: usize = 100;

/// A queue that is read but never changed. Every change seems to succeed.
pub(super) struct Untouched(pub(super) Option<Arc<dyn Broker>>);

#[async_trait]
impl Sink for Untouched {
    fn limits(&self) -> Limits {
        backstop_sqs::LIMITS
    }

    async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        self.0.as_ref().ok_or_else(|| Error::Invalid("Backstop is only observing".into()))?.describe(queue).await
    }

    async fn send(&self, _queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        Ok(vec![Ok(()); messages.len()])
    }
}

#[async_trait]
impl Source for Untouched {
    async fn receive(&self, _queue: &str, _how: Receive) -> Result<Vec<Delivery>> {
        Err(Error::Invalid("Backstop is only observing, so it receives nothing".into()))
    }

    async fn hide(&self, _queue: &str, changes: &[&Hide]) -> Result<Entries> {
        Ok(vec![Ok(()); changes.len()])
    }

    async fn delete(&self, _queue: &str, receipts: &[&String]) -> Result<Entries> {
        Ok(vec![Ok(()); receipts.len()])
    }
}

impl Broker for Untouched {}

pub(super) struct Observer {
    /// Runs a Rust handler, and does no more with a failure than leave it on its queue.
    plain: Driver,
    policies: Arc<dyn Policies>,
}

/// These settings, less what would call the handler again or write to the state table.
pub(super) fn settings_to_observe(mut settings: Settings) -> Settings {
    settings.observing = true;
    settings.quick_retries = 0;
    settings.idempotency = None;
    settings.handler_timeout = None;
    if settings.order == Order::ParkKey {
        settings.order = Order::Continue;
    }
    settings
}

impl Observer {
    pub(super) fn new(
        policies: Arc<dyn Policies>,
        settings: Settings,
        finish: impl Fn(DriverBuilder) -> DriverBuilder,
    ) -> Self {
        let leave = |_: &Case| {
            let action = Action::RetryAfter(Duration::ZERO);
            Ok(Verdict {
                class: Class::Unknown,
                action,
                rule: String::new(),
                sign_of_outage: false,
                attempt_limit: None,
                from_stock: false,
            })
        };
        let plain = Driver::builder(Arc::new(Untouched(None)), Arc::new(leave)).settings(settings).silent();
        Self { plain: finish(plain).build(), policies }
    }
}

impl Adapter {
    /// Runs a Rust handler with no retries, holds or parks, and logs what they would have been.
    pub(super) async fn run_observed(
        &self,
        observer: &Observer,
        arrival: Arrival,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Report {
        let (queue, records) = (arrival.queue.clone(), arrival.deliveries.len());
        let prepare = async { drop(self.flag(&queue, records, invocation).await) };
        let allowance = Allowance::Until(invocation.reply_by());
        let report = observer.plain.process_preparing(arrival.clone(), handler, allowance, prepare).await;
        let results = report.decisions.iter().map(|decision| match &decision.judgement {
            _ if decision.outcome.releases() => Some(Ok(())),
            judgement => judgement.as_ref().map(|judgement| Err(Failure::clone(&judgement.failure))),
        });
        // Half the time is kept for the reply.
        let deadline = invocation.deadline - self.time_left(invocation) / 2;
        self.observe(arrival, results.collect(), &Invocation { deadline, ..invocation.clone() }).await;
        report
    }

    /// Logs and counts what would have followed these results. A record that was not run has none.
    pub(crate) async fn observe(
        &self,
        arrival: Arrival,
        results: Vec<Option<Result<(), Failure>>>,
        invocation: &Invocation,
    ) {
        let run =
            arrival.deliveries.into_iter().zip(results).filter_map(|(delivery, result)| Some((delivery, result?)));
        let (deliveries, results): (Vec<_>, Vec<_>) = run.unzip();
        let replay = Arc::new(move |job: Job| std::future::ready(results[job.position].clone()));
        self.process(Arrival { deliveries, ..arrival }, invocation, replay).await;
    }

    /// Logs what would have followed a failure of the whole batch, whose culprit is not known.
    pub(crate) async fn observe_whole_failure(&self, arrival: Arrival, failure: Failure) {
        let Some(observer) = &self.observer else { return };
        let (failure, records) = (Arc::new(failure.tidied()), arrival.deliveries.len());
        let mut classifier = observer.policies.for_batch();
        let mut gravest: Option<Verdict> = None;
        for delivery in arrival.deliveries.into_iter().take(MOST_SUSPECTS) {
            let message = Arc::new(Message::open(arrival.queue.clone(), delivery));
            let case = Case { failure: failure.clone(), message, history: History::default() };
            gravest = classifier.classify(&case).await.verdict.ok().or(gravest);
            if gravest.as_ref().is_some_and(|verdict| matches!(verdict.action, Action::Park | Action::Discard)) {
                break;
            }
        }
        tracing::warn!(
            event = "batch_split",
            observed = true,
            queue = &*arrival.queue,
            records,
            class = gravest.as_ref().map(|verdict| verdict.class.as_str()),
            rule = gravest.as_ref().map(|verdict| verdict.rule.as_str()),
            "the whole batch failed: Backstop would run each record alone, and treat the one at fault by this rule"
        );
        self.metrics.emit(&arrival.queue, [(Metric::BatchesSplit, 1)], self.driver.clock().now());
    }
}
