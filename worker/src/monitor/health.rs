//! How a worker stands now: with its broker, its handler and its breaker.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backstop_driver::{Driver, Handler, within};
use backstop_engine::QueueInfo;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use serde_json::Value;

/// The broker is asked on a timer, so that a check is answered at once and costs the broker nothing.
const BETWEEN_ASKS: Duration = Duration::from_secs(5);
const ANSWER_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Health {
    driver: Driver,
    queue: Arc<str>,
    handler: Arc<dyn Handler>,
    reaches_broker: Arc<AtomicBool>,
}

impl Health {
    /// `queue` has just been read from the broker.
    pub(super) fn new(driver: Driver, queue: &QueueInfo, handler: Arc<dyn Handler>) -> Self {
        Self { driver, queue: queue.id.as_str().into(), handler, reaches_broker: Arc::new(true.into()) }
    }

    pub(super) async fn watch_broker(self) {
        let queue = &*self.queue;
        loop {
            tokio::time::sleep(BETWEEN_ASKS).await;
            let answer = within(ANSWER_TIME, queue, self.driver.broker().describe(queue)).await;
            if let (true, Err(problem)) = (self.reaches_broker.swap(answer.is_ok(), Relaxed), answer) {
                tracing::warn!(event = "unhealthy", queue, %problem, "cannot reach the broker");
            }
        }
    }

    pub(super) fn reaches_broker(&self) -> bool {
        self.reaches_broker.load(Relaxed)
    }

    /// Each fact's name, meaning and truth.
    fn facts(&self) -> [(&'static str, &'static str, bool); 3] {
        [
            ("broker_reachable", "Whether the broker answers", self.reaches_broker()),
            ("handler_listening", "Whether the handler can take messages", !self.handler.is_away()),
            ("breaker_open", "Whether the breaker is open", self.driver.outage(&self.queue).is_some()),
        ]
    }

    pub(super) fn as_json(&self) -> Value {
        self.facts().into_iter().map(|(name, _, holds)| (name, holds)).collect()
    }
}

impl Collector for Health {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, holds) in self.facts() {
            ConstGauge::new(i64::from(holds)).encode(encoder.encode_descriptor(
                name,
                help,
                None,
                MetricType::Gauge,
            )?)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Health({})", self.as_json())
    }
}
