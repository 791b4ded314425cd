//! Metrics in CloudWatch's embedded format: a line on standard output, and no API call.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::Report;
use backstop_engine::{Class, Decision, HoldCause, Outcome, SettingError, Signal, Timestamp, Vars};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// Healthy batches are added up for this long, because each line is billed.
const HEALTHY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Metrics {
    /// None turns them off.
    namespace: Option<String>,
    unsent: Mutex<HashMap<Arc<str>, Unsent>>,
}

#[derive(Default)]
struct Unsent {
    handled: u64,
    last_sent_at: Timestamp,
}

impl Metrics {
    pub(super) fn from_vars(vars: &Vars, observing: bool) -> Result<Self, SettingError> {
        let namespace = vars.parse("BACKSTOP_METRICS_NAMESPACE", namespace)?.unwrap_or_else(|| "Backstop".into());
        // What would have happened must set off no alarm.
        let namespace = if observing { format!("{namespace}/Observed") } else { namespace };
        Ok(Self { namespace: vars.switch("BACKSTOP_METRICS")?.unwrap_or(true).then_some(namespace), ..Self::default() })
    }

    pub(super) fn record(&self, queue: &Arc<str>, report: &Report, now: Timestamp) {
        if self.namespace.is_none() {
            return;
        }
        let mut counts = counts(report);
        let mut all_unsent = self.unsent.lock();
        let unsent = all_unsent.entry(queue.clone()).or_default();
        unsent.handled +=
            report.decisions.iter().filter(|decision| decision.outcome == Outcome::Handled).count() as u64;
        if counts.is_empty() && now.since(unsent.last_sent_at) < HEALTHY_INTERVAL {
            return;
        }
        counts.insert("Handled", std::mem::replace(unsent, Unsent { handled: 0, last_sent_at: now }).handled);
        counts.insert("BreakerOpen", report.outage.is_some().into());
        self.emit(queue, counts, now);
    }

    /// The one dimension is the queue's name, so a function's metrics are bounded.
    pub(super) fn emit(&self, queue: &str, counts: impl IntoIterator<Item = (&'static str, u64)>, now: Timestamp) {
        let Some(namespace) = &self.namespace else { return };
        let name = queue.rsplit(':').next().filter(|name| !name.is_empty()).unwrap_or("unknown");
        let mut line = json!({ "Queue": name });
        let mut declared = Vec::new();
        for (metric, count) in counts {
            declared.push(json!({ "Name": metric, "Unit": "Count" }));
            line[metric] = Value::from(count);
        }
        line["_aws"] = json!({
            "Timestamp": now.as_millis(),
            "CloudWatchMetrics": [{ "Namespace": namespace, "Dimensions": [["Queue"]], "Metrics": declared }],
        });
        // A closed log must not fail the batch.
        std::io::stdout().write_all(format!("{line}\n").as_bytes()).ok();
    }
}

/// CloudWatch would drop the metrics of any other namespace, and say nothing.
fn namespace(text: &str) -> Result<String, String> {
    let allowed = text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_/#: ".contains(c));
    let usable = allowed && text.len() <= 255 && !text.starts_with("AWS/") && !text.starts_with(':');
    usable
        .then(|| text.into())
        .ok_or_else(|| "use up to 255 letters, digits and . - _ / #, not starting with AWS/".into())
}

/// Everything but plain successes, and nothing that is zero.
fn counts(report: &Report) -> BTreeMap<&'static str, u64> {
    let mut counts = BTreeMap::new();
    let signals = report.signals.iter().map(|signal| match signal {
        Signal::BreakerOpened => "BreakerOpened",
        Signal::BreakerClosed => "BreakerClosed",
        Signal::ParkBudgetEmpty => "ParkBudgetEmpty",
        Signal::IncidentOpened => "IncidentOpened",
        Signal::IncidentClosed => "IncidentClosed",
    });
    for name in report.decisions.iter().flat_map(names).flatten().chain(signals) {
        *counts.entry(name).or_default() += 1;
    }
    let news = report.policy_news;
    let policy = [
        ("PolicySwaps", news.swaps),
        ("PolicyLoadFailures", news.failed_loads),
        ("ShadowDisagreements", news.shadow_disagreements),
    ];
    counts.extend(policy.into_iter().filter(|(_, count)| *count > 0).map(|(name, count)| (name, u64::from(count))));
    counts
}

fn names(decision: &Decision) -> [Option<&'static str>; 4] {
    let outcome = match decision.outcome {
        Outcome::Handled => None,
        Outcome::Duplicate => Some("Duplicates"),
        Outcome::Discarded => Some("Discarded"),
        Outcome::Parked { .. } => Some("Parked"),
        Outcome::Waiting { hold: None, .. } => Some("Retried"),
        Outcome::Waiting { hold: Some(HoldCause::Stalled), .. } => Some("StalledGroups"),
        Outcome::Waiting { hold: Some(HoldCause::Deadline | HoldCause::Doubt), .. } => Some("Unfinished"),
        Outcome::Waiting { .. } => Some("Held"),
        Outcome::Stuck { .. } => Some("ParkFailures"),
    };
    let judgement = decision.judgement.as_deref();
    let class = judgement.map(|judgement| match judgement.verdict.class {
        Class::Transient => "TransientFailures",
        Class::Throttled => "ThrottledFailures",
        Class::Permanent => "PermanentFailures",
        Class::Unknown => "UnknownFailures",
    });
    let fault = judgement.and_then(|judgement| judgement.fault.as_ref()).map(|_| "PolicyFaults");
    [outcome, class, fault, class.map(|_| "Failures")]
}
