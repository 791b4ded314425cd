//! Counts of arrivals, in spans that widen to cover them all.

use std::collections::BTreeMap;
use std::time::Duration;

use backstop_engine::Timestamp;
use serde::Serialize;

/// In seconds. Each divides the next, so that bars can be merged. After these, they double.
const BAR_WIDTHS: [u64; 9] = [1, 10, 60, 300, 900, 3600, 21_600, 86_400, 604_800];

/// Counts in equal spans of time.
#[derive(Clone, Debug, Serialize)]
pub struct Histogram {
    /// The length of each span.
    pub width_s: u64,
    /// By the start of each span.
    pub counts: BTreeMap<Timestamp, u64>,
    #[serde(skip)]
    most_bars: u64,
}

impl Histogram {
    pub(super) fn new(most_bars: u64) -> Self {
        Self { width_s: BAR_WIDTHS[0], counts: BTreeMap::new(), most_bars }
    }

    pub(super) fn add(&mut self, at: Timestamp) {
        self.add_to_bar(at, 1);
        while self.bars() > self.most_bars {
            self.widen_to(BAR_WIDTHS.into_iter().find(|width| *width > self.width_s).unwrap_or(self.width_s * 2));
        }
    }

    pub(super) fn fill_gaps(&mut self) {
        let first = self.counts.keys().next().copied().unwrap_or_default();
        (0..self.bars()).for_each(|bar| self.add_to_bar(first + Duration::from_secs(bar * self.width_s), 0));
    }

    /// Its count in each span of `whole`, of whose arrivals it has some.
    pub(super) fn within(mut self, whole: &Self) -> Vec<u64> {
        self.widen_to(whole.width_s);
        whole.counts.keys().map(|start| self.counts.get(start).copied().unwrap_or(0)).collect()
    }

    fn add_to_bar(&mut self, at: Timestamp, count: u64) {
        let start = at.as_millis() - at.as_millis() % (self.width_s * 1000);
        *self.counts.entry(Timestamp::from_millis(start)).or_default() += count;
    }

    fn bars(&self) -> u64 {
        let ends = self.counts.first_key_value().zip(self.counts.last_key_value());
        ends.map_or(0, |((first, _), (last, _))| last.since(*first).as_secs() / self.width_s + 1)
    }

    fn widen_to(&mut self, width_s: u64) {
        self.width_s = width_s;
        std::mem::take(&mut self.counts).into_iter().for_each(|(at, count)| self.add_to_bar(at, count));
    }
}
