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

/// Every metric, spelled as CloudWatch has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr, strum::VariantNames)]
#[expect(missing_docs, reason = "docs/operate/metrics.md explains each, and a test keeps it complete")]
pub enum Metric {
    BatchesSplit,
    BreakerClosed,
    BreakerOpen,
    BreakerOpened,
    Discarded,
    Duplicates,
    Failures,
    Handled,
    Held,
    IncidentClosed,
    IncidentOpened,
    ParkBudgetEmpty,
    ParkFailures,
    Parked,
    PauseNearRetention,
    Paused,
    PermanentFailures,
    PolicyFaults,
    PolicyLoadFailures,
    PolicySwaps,
    RedriveStopped,
    Redriven,
    Resumed,
    Retried,
    ShadowDisagreements,
    StalledGroups,
    ThrottledFailures,
    TransientFailures,
    Unfinished,
    UnknownFailures,
}

/// Writes a function's metrics.
#[derive(Default)]
pub struct Metrics {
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
    /// Follows `BACKSTOP_METRICS` and its namespace.
    pub fn from_vars(vars: &Vars, observing: bool) -> Result<Self, SettingError> {
        let namespace = vars.parse("BACKSTOP_METRICS_NAMESPACE", namespace)?.unwrap_or_else(|| "Backstop".into());
        // What would have happened must set off no alarm.
        let namespace = if observing { format!("{namespace}/Observed") } else { namespace };
        Ok(Self { namespace: vars.switch("BACKSTOP_METRICS")?.unwrap_or(true).then_some(namespace), ..Self::default() })
    }

    pub(super) fn record(&self, queue: &Arc<str>, report: &Report, now: Timestamp) {
        if self.namespace.is_none() {
            return;
        }
        let mut totals = BTreeMap::<_, u64>::new();
        counts(report).for_each(|count| *totals.entry(count.metric).or_default() += count.amount);
        let mut all_unsent = self.unsent.lock();
        let unsent = all_unsent.entry(queue.clone()).or_default();
        unsent.handled += totals.remove(&Metric::Handled).unwrap_or_default();
        if totals.is_empty() && now.since(unsent.last_sent_at) < HEALTHY_INTERVAL {
            return;
        }
        totals.insert(Metric::Handled, std::mem::replace(unsent, Unsent { handled: 0, last_sent_at: now }).handled);
        totals.insert(Metric::BreakerOpen, report.outage.is_some().into());
        self.emit(queue, totals, now);
    }

    /// The one dimension is the queue's name, so a function's metrics are bounded.
    pub fn emit(&self, queue: &str, counts: impl IntoIterator<Item = (Metric, u64)>, now: Timestamp) {
        let Some(namespace) = &self.namespace else { return };
        let name = queue.rsplit(':').next().filter(|name| !name.is_empty()).unwrap_or("unknown");
        let mut line = json!({ "Queue": name });
        let mut declared = Vec::new();
        for (metric, count) in counts {
            let metric: &str = metric.into();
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

/// An addition to one metric.
#[derive(Clone, Copy, Debug)]
pub struct Count<'a> {
    /// What it adds to.
    pub metric: Metric,
    /// The rule that judged the message, if one did.
    pub rule: Option<&'a str>,
    /// Never zero.
    pub amount: u64,
}

/// What a batch adds to the metrics, of a function or of a worker.
pub fn counts(report: &Report) -> impl Iterator<Item = Count<'_>> {
    let handled = report.decisions.iter().filter(|decision| decision.outcome == Outcome::Handled).count();
    let of_decisions = report.decisions.iter().flat_map(|decision| {
        let rule = decision.judgement.as_ref().map(|judgement| judgement.verdict.rule.as_str());
        metrics_of(decision).into_iter().flatten().map(move |metric| Count { metric, rule, amount: 1 })
    });
    let signals = report.signals.iter().map(|signal| match signal {
        Signal::BreakerOpened => Metric::BreakerOpened,
        Signal::BreakerClosed => Metric::BreakerClosed,
        Signal::ParkBudgetEmpty => Metric::ParkBudgetEmpty,
        Signal::IncidentOpened => Metric::IncidentOpened,
        Signal::IncidentClosed => Metric::IncidentClosed,
    });
    let news = report.policy_news;
    let policy = [
        (Metric::PolicySwaps, news.swaps),
        (Metric::PolicyLoadFailures, news.failed_loads),
        (Metric::ShadowDisagreements, news.shadow_disagreements),
    ];
    let of_batch = signals.map(|metric| (metric, 1)).chain(policy).map(|(metric, amount)| (metric, u64::from(amount)));
    let of_batch = of_batch.chain([(Metric::Handled, handled as u64)]).filter(|(_, amount)| *amount > 0);
    of_decisions.chain(of_batch.map(|(metric, amount)| Count { metric, rule: None, amount }))
}

fn metrics_of(decision: &Decision) -> [Option<Metric>; 4] {
    let outcome = match decision.outcome {
        Outcome::Handled => None,
        Outcome::Duplicate => Some(Metric::Duplicates),
        Outcome::Discarded => Some(Metric::Discarded),
        Outcome::Parked { .. } => Some(Metric::Parked),
        Outcome::Waiting { hold: None, .. } => Some(Metric::Retried),
        Outcome::Waiting { hold: Some(HoldCause::Stalled), .. } => Some(Metric::StalledGroups),
        Outcome::Waiting { hold: Some(HoldCause::Deadline | HoldCause::Doubt), .. } => Some(Metric::Unfinished),
        Outcome::Waiting { .. } => Some(Metric::Held),
        Outcome::Stuck { .. } => Some(Metric::ParkFailures),
    };
    let judgement = decision.judgement.as_deref();
    let class = judgement.map(|judgement| match judgement.verdict.class {
        Class::Transient => Metric::TransientFailures,
        Class::Throttled => Metric::ThrottledFailures,
        Class::Permanent => Metric::PermanentFailures,
        Class::Unknown => Metric::UnknownFailures,
    });
    let fault = judgement.and_then(|judgement| judgement.fault.as_ref()).map(|_| Metric::PolicyFaults);
    [outcome, class, fault, class.map(|_| Metric::Failures)]
}
