//! A function's metrics as Prometheus counters, by rule.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use backstop_dlq::Progress;
use backstop_driver::Report;
use backstop_lambda::adapter::{Count, Metric, counts};
use heck::ToSnakeCase;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

/// Each label makes series that a server must keep, and policies may come and go for months.
const MOST_RULES: usize = 200;
const OTHER_RULES: &str = "other";

#[derive(Clone, Debug, Default)]
pub(crate) struct Counters(Arc<Mutex<Totals>>);

#[derive(Debug, Default)]
struct Totals {
    /// The rule is empty where none had a say.
    by_name_and_rule: BTreeMap<&'static str, BTreeMap<String, u64>>,
    rules: HashSet<String>,
}

impl Counters {
    pub(super) fn add(&self, report: &Report) {
        let mut totals = self.0.lock();
        counts(report).for_each(|count| totals.add(count));
    }

    pub(crate) fn add_redrive(&self, progress: &Progress) {
        let counts =
            [(Metric::Redriven, progress.replayed_now()), (Metric::RedriveStopped, progress.has_stopped().into())];
        for (metric, amount) in counts.into_iter().filter(|(_, amount)| *amount > 0) {
            self.0.lock().add(Count { metric, rule: None, amount });
        }
    }
}

impl Totals {
    fn add(&mut self, Count { metric, rule, amount }: Count<'_>) {
        let label = rule.map_or("", |rule| self.label_for(rule));
        *self.by_name_and_rule.entry(metric.into()).or_default().entry(label.to_owned()).or_default() += amount;
    }

    fn label_for<'a>(&mut self, rule: &'a str) -> &'a str {
        if self.rules.len() < MOST_RULES {
            self.rules.insert(rule.to_owned());
        }
        if self.rules.contains(rule) { rule } else { OTHER_RULES }
    }
}

impl Collector for Counters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, by_rule) in &self.0.lock().by_name_and_rule {
            let (snake_name, help) = (name.to_snake_case(), format!("What a function counts as {name}"));
            let mut metric = encoder.encode_descriptor(&snake_name, &help, None, MetricType::Counter)?;
            for (rule, total) in by_rule {
                let label: Vec<_> = [("rule", rule.as_str())].into_iter().filter(|_| !rule.is_empty()).collect();
                match label.is_empty() {
                    true => metric.encode_counter::<NoLabelSet, _, u64>(total, None)?,
                    false => ConstCounter::new(*total).encode(metric.encode_family(&label)?)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_past_the_bound_share_one_label() {
        let mut totals = Totals::default();
        for rule in (0..1000).chain([0]).map(|number| format!("rule-{number}")) {
            totals.add(Count { metric: Metric::Parked, rule: Some(&rule), amount: 1 });
        }
        let parked = &totals.by_name_and_rule["Parked"];
        assert_eq!((parked.len(), parked["rule-0"], parked[OTHER_RULES]), (MOST_RULES + 1, 2, 800));
    }
}
