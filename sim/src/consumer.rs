//! The functions that a simulation can invoke.

use std::sync::Arc;

use async_trait::async_trait;
use backstop_driver::{Allowance, Broker, Clock, Driver, Handler, Report, Store};
use backstop_engine::{Arrival, Job, Message, Policies, Settings, Timestamp};
use futures_util::future::join_all;

/// What a new instance works with.
#[derive(Clone)]
pub struct Site {
    /// SQS.
    pub broker: Arc<dyn Broker>,
    /// The state store.
    pub store: Arc<dyn Store>,
    /// Whether the guard is shared through that store.
    pub shares_guard: bool,
    /// Virtual time.
    pub clock: Clock,
    /// The scenario's handler. It knows a message by its body.
    pub handler: Arc<dyn Handler>,
    /// For its jitter.
    pub seed: u64,
}

/// A function's code.
pub trait Consumer {
    /// Starts an instance, which knows nothing of any other.
    fn start(&self, site: Site) -> Box<dyn Instance>;
}

/// One instance of a function.
#[async_trait]
pub trait Instance: Send + Sync {
    /// Handles a batch. None fails the invocation. The future is dropped at the deadline or in a crash.
    async fn invoke(&self, arrival: Arrival, deadline: Timestamp) -> Option<Response>;
}

/// A partial batch response.
#[derive(Debug, Default)]
pub struct Response {
    /// The ids of the messages that must not be deleted.
    pub failed: Vec<String>,
    /// The driver's report, if there is one to be had.
    pub report: Report,
}

/// The real driver.
#[derive(Clone)]
pub struct Backstop {
    /// Its policy.
    pub policies: Arc<dyn Policies>,
    /// Its settings.
    pub settings: Settings,
}

impl Backstop {
    /// The driver of a new instance.
    pub fn driver(&self, site: &Site) -> Driver {
        let driver = Driver::builder(site.broker.clone(), self.policies.clone()).settings(self.settings.clone());
        let driver = if site.shares_guard { driver.share_guard(site.store.clone()) } else { driver };
        driver.clock(site.clock.clone()).store(site.store.clone()).seed(site.seed).build()
    }
}

impl Consumer for Backstop {
    fn start(&self, site: Site) -> Box<dyn Instance> {
        Box::new((self.driver(&site), site.handler))
    }
}

#[async_trait]
impl Instance for (Driver, Arc<dyn Handler>) {
    async fn invoke(&self, arrival: Arrival, deadline: Timestamp) -> Option<Response> {
        let report = self.0.process(arrival, self.1.clone(), Allowance::Until(deadline)).await;
        let kept = report.decisions.iter().filter(|decision| !decision.outcome.releases());
        Some(Response { failed: kept.map(|decision| decision.message.delivery.id.clone()).collect(), report })
    }
}

/// A function that only lists its failures, and leaves the rest to the queue's redrive policy.
///
/// It runs a standard batch all at once, and a FIFO batch in order up to the first failure.
#[derive(Clone, Copy, Debug)]
pub struct PlainRedrive;

impl Consumer for PlainRedrive {
    fn start(&self, site: Site) -> Box<dyn Instance> {
        Box::new(site.handler)
    }
}

#[async_trait]
impl Instance for Arc<dyn Handler> {
    async fn invoke(&self, arrival: Arrival, deadline: Timestamp) -> Option<Response> {
        let Arrival { queue, fifo, deliveries } = arrival;
        let job =
            |(position, delivery)| Job { position, message: Message::open(queue.clone(), delivery).into(), attempt: 1 };
        let jobs: Vec<Job> = deliveries.into_iter().enumerate().map(job).collect();
        let mut failed = Vec::new();
        for together in jobs.chunks(if fifo { 1 } else { jobs.len().max(1) }) {
            let stopped = !failed.is_empty();
            let fails = async |job| stopped || self.handle(std::slice::from_ref(job), deadline).await[0].is_err();
            let endings = together.iter().zip(join_all(together.iter().map(fails)).await);
            failed.extend(endings.filter(|(_, failed)| *failed).map(|(job, _)| job.message.delivery.id.clone()));
        }
        Some(Response { failed, ..Response::default() })
    }
}
