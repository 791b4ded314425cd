//! Pauses the mapping during a long outage, and resumes it from a scheduled probe.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{Arrival, Outage, SettingError, Timestamp, Vars, format_duration};
use backstop_queue::{Aws, Fleet, Handler, Mapping, Pause, Receive, Report, Result, Watch, within};
use parking_lot::Mutex;
use tracing::{error, warn};

use super::{Adapter, Invocation};

const TRY_AGAIN_AFTER: Duration = Duration::from_mins(1);
/// A schedule that has not run for this long cannot be trusted to resume a pause.
const WATCH_FRESH_FOR: Duration = Duration::from_mins(30);
/// The oldest message that was seen may not be the oldest there is, so pauses end well in time.
const RETENTION_SHARE: f64 = 0.5;

pub(super) struct AutoPause {
    fleet: Fleet,
    after: Option<Duration>,
    next_try: Mutex<HashMap<String, Timestamp>>,
}

impl AutoPause {
    pub(super) fn from_vars(aws: &Aws, vars: &Vars) -> Result<Self, SettingError> {
        let after = vars.duration("BACKSTOP_PAUSE_AFTER")?;
        Ok(Self { fleet: Fleet::new(aws.clone()), after, next_try: Mutex::default() })
    }

    /// Pauses if the breaker has been open long enough. Whatever goes wrong, holds carry on.
    pub(super) async fn consider(
        &self,
        adapter: &Adapter,
        queue: &str,
        report: &Report,
        outage: Outage,
        invocation: &Invocation,
    ) {
        let now = adapter.driver.clock().now();
        if self.after.is_none_or(|after| now.since(outage.since) < after)
            || self.next_try.lock().get(queue).is_some_and(|next| now < *next)
        {
            return;
        }
        self.next_try.lock().insert(queue.to_owned(), now + TRY_AGAIN_AFTER);
        let oldest = report.decisions.iter().map(|decision| decision.message.delivery.sent_at).min().unwrap_or(now);
        let pausing = self.pause(adapter, queue, oldest, invocation);
        if let Err(problem) = within(adapter.time_left(invocation) / 2, "Lambda", pausing).await {
            error!(event = "pause_failed", queue, %problem, "could not pause the mapping");
        }
    }

    async fn pause(&self, adapter: &Adapter, queue: &str, oldest: Timestamp, invocation: &Invocation) -> Result<()> {
        let mappings = self.fleet.mappings.list(Some(&invocation.function_arn), Some(queue)).await?;
        for mapping in mappings.iter().filter(|mapping| mapping.state == "Enabled") {
            let watch = self.fleet.watch_of(mapping).await?.unwrap_or_default();
            let now = adapter.driver.clock().now();
            if now.since(watch.seen_at) > WATCH_FRESH_FOR {
                error!(
                    event = "pause_refused",
                    queue, r#"not pausing, because nothing would resume it: schedule {{"backstop":"probe"}}"#
                );
            } else if now < watch.no_pause_before || nears_retention(adapter, queue, oldest).await? {
                warn!(
                    event = "pause_refused",
                    queue, "not pausing, because messages are nearing the queue's retention"
                );
            } else {
                self.fleet.pause(mapping, Pause::Automatic { at: now, oldest }).await?;
                error!(
                    event = "paused",
                    queue,
                    mapping = mapping.uuid,
                    "the breaker stayed open, so the mapping is paused"
                );
                adapter.metrics.emit(queue, [("Paused", 1)], now);
            }
        }
        Ok(())
    }

    /// Visits every SQS mapping of the function. One that fails does not keep the others paused.
    pub(super) async fn probe(
        &self,
        adapter: &Adapter,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Result<()> {
        if self.after.is_none() {
            return Err(backstop_queue::Error::Invalid("BACKSTOP_PAUSE_AFTER is not set".into()));
        }
        let visits = async {
            let mappings = self.fleet.mappings.list(Some(&invocation.function_arn), None).await?;
            let on_sqs = mappings.iter().filter(|mapping| mapping.queue.split(':').nth(2) == Some("sqs"));
            let visits = on_sqs.map(|mapping| self.visit(adapter, mapping, invocation, handler.clone()));
            futures_util::future::join_all(visits).await.into_iter().collect()
        };
        within(adapter.time_left(invocation), "AWS", visits).await
    }

    async fn visit(
        &self,
        adapter: &Adapter,
        mapping: &Mapping,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Result<()> {
        let (queue, now) = (mapping.queue.as_str(), adapter.driver.clock().now());
        let watch = Watch { seen_at: now, ..self.fleet.watch_of(mapping).await?.unwrap_or_default() };
        self.fleet.set_watch(mapping, watch).await?;
        let Some(pause) = self.fleet.pause_of(mapping).await? else { return Ok(()) };

        let (Pause::Automatic { oldest, .. } | Pause::Manual { at: oldest }) = pause;
        let expiring = nears_retention(adapter, queue, oldest).await?;
        adapter.metrics.emit(queue, [("Paused", 1), ("PauseNearRetention", expiring.into())], now);
        if expiring {
            let waited = format_duration(now.since(oldest));
            error!(
                event = "pause_near_retention",
                queue, "messages have waited {waited}, half of the queue's retention, behind a paused mapping"
            );
        }
        let why = match pause {
            Pause::Manual { .. } => return Ok(()),
            Pause::Automatic { .. } if expiring => {
                let no_pause_before =
                    now + adapter.driver.describe(queue).await?.retention.mul_f64(1.0 - RETENTION_SHARE);
                self.fleet.set_watch(mapping, Watch { no_pause_before, ..watch }).await?;
                "so that its messages are copied or parked before they expire"
            }
            Pause::Automatic { .. } if try_one_message(adapter, queue, invocation, handler).await? => {
                "because nothing is failing now"
            }
            Pause::Automatic { .. } => return Ok(()),
        };
        self.fleet.resume(mapping).await?;
        warn!(event = "resumed", queue, mapping = mapping.uuid, "the mapping is resumed, {why}");
        adapter.metrics.emit(queue, [("Resumed", 1)], now);
        Ok(())
    }
}

async fn nears_retention(adapter: &Adapter, queue: &str, oldest: Timestamp) -> Result<bool> {
    let retention = adapter.driver.describe(queue).await?.retention;
    Ok(adapter.driver.clock().now().since(oldest) >= retention.mul_f64(RETENTION_SHARE))
}

/// Whether a real message succeeded, or none is left to protect.
async fn try_one_message(
    adapter: &Adapter,
    queue: &str,
    invocation: &Invocation,
    handler: Arc<dyn Handler>,
) -> Result<bool> {
    let driver = &adapter.driver;
    let info = driver.broker().describe(queue).await?;
    let visibility = info.visibility.max(adapter.time_left(invocation) + Duration::from_secs(1));
    let deliveries =
        driver.broker().receive(queue, Receive { max: 1, wait: Duration::from_secs(1), visibility }).await?;
    if deliveries.is_empty() {
        return Ok(info.depth.total() == 0);
    }
    driver.assume_outage(queue);
    // The handler leaves time for the delete and the resume.
    let deadline = invocation.deadline - (adapter.time_left(invocation) / 4).min(Duration::from_secs(3));
    let arrival = Arrival { queue: queue.into(), fifo: info.fifo, deliveries };
    let report = adapter.process(arrival, &Invocation { deadline, ..invocation.clone() }, handler).await;
    driver.acknowledge(queue, &report, adapter.time_left(invocation) / 2).await;
    Ok(report.outage.is_none())
}
