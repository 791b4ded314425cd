//! Pauses the mapping during a long outage, and resumes it from a scheduled probe.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backstop_aws::Aws;
use backstop_driver::{Error, Handler, Receive, Report, Result, within};
use backstop_engine::{Arrival, Outage, QueueInfo, SettingError, Timestamp, Vars, format_duration};
use backstop_sqs::{Mapping, MappingControl, Pause, PauseRecord, Watch};
use parking_lot::Mutex;
use tracing::{error, warn};

use super::{Adapter, Invocation, Metric};
use crate::mode::Mode;

const TRY_AGAIN_AFTER: Duration = Duration::from_mins(1);
/// Every instance would be refused alike, and Lambda's control plane is shared by the whole account.
const AFTER_A_REFUSAL: Duration = Duration::from_mins(45);
/// A schedule that has not run for this long cannot be trusted to resume a pause.
const WATCH_FRESH_FOR: Duration = Duration::from_mins(30);

pub(super) struct AutoPause {
    fleet: MappingControl,
    after: Option<Duration>,
    /// An observing function pauses nothing and receives nothing.
    observing: bool,
    next_try: Mutex<HashMap<String, Timestamp>>,
}

/// Why a pause of the breaker's ends, and for how long no other may begin.
struct Resumption {
    why: &'static str,
    polls_for: Duration,
}

impl AutoPause {
    pub(super) fn from_vars(aws: &Aws, vars: &Vars) -> Result<Self, SettingError> {
        Ok(Self {
            fleet: MappingControl::new(aws.clone()),
            after: vars.duration("BACKSTOP_PAUSE_AFTER")?,
            observing: Mode::from_vars(vars)? == Mode::Observe,
            next_try: Mutex::default(),
        })
    }

    /// How long the breaker stays open before a pause, if this function pauses at all.
    fn pauses_after(&self) -> Option<Duration> {
        self.after.filter(|_| !self.observing)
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
        let is_due = self.pauses_after().is_some_and(|after| now.since(outage.since) >= after);
        if !is_due || self.next_try.lock().get(queue).is_some_and(|next| now < *next) {
            return;
        }
        self.next_try.lock().insert(queue.to_owned(), now + TRY_AGAIN_AFTER);
        let oldest = report.decisions.iter().map(|decision| decision.message.delivery.sent_at).min().unwrap_or(now);
        let pausing = self.pause(adapter, queue, oldest, invocation);
        let wait = within(adapter.time_left(invocation) / 2, "Lambda", pausing).await.unwrap_or_else(|problem| {
            error!(event = "pause_failed", queue, %problem, "could not pause the mapping");
            match problem {
                // The longer this has gone on, the less often each instance asks.
                Error::Unavailable(_) => (now.since(outage.since) / 2).clamp(TRY_AGAIN_AFTER, AFTER_A_REFUSAL),
                _ => AFTER_A_REFUSAL,
            }
        });
        self.next_try.lock().insert(queue.to_owned(), now + wait);
    }

    /// Gives the time until it is worth trying again.
    async fn pause(
        &self,
        adapter: &Adapter,
        queue: &str,
        oldest: Timestamp,
        invocation: &Invocation,
    ) -> Result<Duration> {
        let refuse_for_retention = || {
            warn!(event = "pause_refused", queue, "not pausing, so that no message runs into the queue's retention");
        };
        let now = adapter.driver.clock().now();
        if nears_retention(&*adapter.driver.describe(queue).await?, oldest, now) {
            refuse_for_retention();
            return Ok(AFTER_A_REFUSAL);
        }
        let mut wait = TRY_AGAIN_AFTER;
        let mappings = self.fleet.mappings.list(Some(&invocation.function_arn), Some(queue)).await?;
        for mapping in mappings.iter().filter(|mapping| is_polling(mapping)) {
            let watch = self.fleet.record_of(mapping).await?.watch;
            if now.since(watch.seen_at) > WATCH_FRESH_FOR {
                error!(
                    event = "pause_refused",
                    queue, r#"not pausing, because nothing would resume it: schedule {{"backstop":"probe"}}"#
                );
                wait = wait.max(AFTER_A_REFUSAL);
            } else if now < watch.no_pause_before {
                refuse_for_retention();
                wait = wait.max(watch.no_pause_before.since(now));
            } else {
                self.fleet.pause(mapping, Pause::Automatic { at: now, oldest }).await?;
                error!(
                    event = "paused",
                    queue,
                    mapping = mapping.uuid,
                    "the breaker stayed open, so the mapping is paused"
                );
                adapter.metrics.emit(queue, [(Metric::Paused, 1)], now);
            }
        }
        Ok(wait)
    }

    /// Visits every SQS mapping of the function. One that fails does not keep the others paused.
    pub(super) async fn probe(
        &self,
        adapter: &Adapter,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Result<()> {
        let visits = async {
            let mappings = self.fleet.mappings.list(Some(&invocation.function_arn), None).await?;
            let on_sqs = mappings.iter().filter(|mapping| mapping.queue.split(':').nth(2) == Some("sqs"));
            let visits = on_sqs.map(|mapping| self.visit(adapter, mapping, invocation, handler.clone()));
            futures_util::future::join_all(visits).await.into_iter().collect()
        };
        // Even with pausing turned off, the visits end any pause that is left from before.
        let visited = within(adapter.time_left(invocation), "AWS", visits).await;
        self.after.ok_or_else(|| Error::Invalid("BACKSTOP_PAUSE_AFTER is not set".into())).and(visited)
    }

    async fn visit(
        &self,
        adapter: &Adapter,
        mapping: &Mapping,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Result<()> {
        let (queue, now) = (mapping.queue.as_str(), adapter.driver.clock().now());
        let before = self.fleet.record_of(mapping).await?;
        let mut record = before;
        record.watch.seen_at = now;
        record.watch.polling_at = is_polling(mapping).then_some(now).or(before.watch.polling_at);
        // A visit that cannot be recorded must still end a pause, so its error waits.
        let recorded = self.record_visit(mapping, &before, &record).await;
        let Some(pause) = record.pause_of(mapping) else { return recorded };

        let info = adapter.driver.describe(queue).await;
        announce(adapter, queue, pause, info.as_deref().ok());
        let Pause::Automatic { at, oldest } = pause else { return recorded.and(info.map(drop)) };
        let resumption = match self.reason_to_end(info.as_deref().ok(), at, oldest, now) {
            Some(resumption) => resumption,
            None if try_one_message(adapter, queue, invocation, handler).await? => {
                Resumption { why: "because nothing is failing now", polls_for: Duration::ZERO }
            }
            None => return recorded,
        };
        let kept_on = match resumption.polls_for {
            Duration::ZERO => Ok(()),
            span => self.fleet.set_watch(mapping, Watch { no_pause_before: now + span, ..record.watch }).await,
        };
        self.fleet.resume(mapping).await?;
        warn!(event = "resumed", queue, mapping = mapping.uuid, "the mapping is resumed, {}", resumption.why);
        adapter.metrics.emit(queue, [(Metric::Resumed, 1)], now);
        recorded.and(kept_on)
    }

    async fn record_visit(&self, mapping: &Mapping, before: &PauseRecord, after: &PauseRecord) -> Result<()> {
        if self.pauses_after().is_none() {
            return Ok(());
        }
        if before.standing_pause().is_some() && after.standing_pause().is_none() {
            warn!(
                event = "pause_ended",
                queue = mapping.queue,
                mapping = mapping.uuid,
                "a person or a deployment has enabled the paused mapping"
            );
        }
        self.fleet.set_watch(mapping, after.watch).await
    }

    /// What ends a pause that began `at`, whether or not the outage is over.
    fn reason_to_end(
        &self,
        info: Option<&QueueInfo>,
        at: Timestamp,
        oldest: Timestamp,
        now: Timestamp,
    ) -> Option<Resumption> {
        let (why, polls_for) = match info {
            _ if self.pauses_after().is_none() => ("because this function no longer pauses", Duration::ZERO),
            None => ("because the queue's retention cannot be read", Duration::ZERO),
            Some(info) if nears_retention(info, oldest, now) => {
                ("so that its messages are copied or parked before they expire", info.retention / 2)
            }
            // An older message may have been waiting unseen. Its wait ends a margin before its
            // retention does, so the mapping polls for at least half of any such margin.
            Some(info) if now.since(at) >= info.retention_margin() / 2 => {
                ("so that no unseen message expires behind it", info.retention_margin() / 2)
            }
            Some(_) => return None,
        };
        Some(Resumption { why, polls_for })
    }
}

fn is_polling(mapping: &Mapping) -> bool {
    mapping.state == "Enabled"
}

fn nears_retention(info: &QueueInfo, oldest: Timestamp, now: Timestamp) -> bool {
    now.since(oldest) >= info.retention / 2
}

/// Says in the metrics that a mapping is paused, and whether its messages are growing old.
fn announce(adapter: &Adapter, queue: &str, pause: Pause, info: Option<&QueueInfo>) {
    let now = adapter.driver.clock().now();
    let (Pause::Automatic { oldest, .. } | Pause::Manual { at: oldest }) = pause;
    let expiring = info.is_some_and(|info| nears_retention(info, oldest, now));
    adapter.metrics.emit(queue, [(Metric::Paused, 1), (Metric::PauseNearRetention, expiring.into())], now);
    if expiring {
        let waited = format_duration(now.since(oldest));
        error!(
            event = "pause_near_retention",
            queue, "messages have waited {waited}, half of the queue's retention, behind a paused mapping"
        );
    } else if let Pause::Manual { .. } = pause {
        warn!(event = "paused_by_hand", queue, "the pause is not the breaker's, so only `backstop resume` ends it");
    }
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
