//! The outage guard's breaker and park budget.

use std::collections::VecDeque;

use crate::{GuardSettings, Timestamp};

/// A change in the guard that operators should hear of.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = crate::text::one_of::<Signal>)]
pub enum Signal {
    /// Most recent attempts failed, so the handler now gets only probes.
    BreakerOpened,
    /// An attempt succeeded.
    BreakerClosed,
    /// Parks have become holds.
    ParkBudgetEmpty,
}

impl Signal {
    /// Its spelling in logs, JSON and flags.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// An open breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    /// When it opened.
    pub since: Timestamp,
    /// When the handler may next be called.
    pub next_probe: Timestamp,
}

#[derive(Debug)]
pub(crate) struct Guard {
    settings: GuardSettings,
    /// Whether each recent attempt failed, oldest first.
    recent: VecDeque<bool>,
    recent_failures: usize,
    outage: Option<Outage>,
    last_outage_ended: Option<Timestamp>,
    last_success: Option<Timestamp>,
    /// May pass the budget within a batch, so that all of a large batch's successes count.
    parks: f64,
    refilled_at: Option<Timestamp>,
    budget_empty: bool,
    signals: Vec<Signal>,
}

impl Guard {
    pub(crate) fn new(settings: GuardSettings) -> Self {
        Self {
            recent: VecDeque::new(),
            recent_failures: 0,
            outage: None,
            last_outage_ended: None,
            last_success: None,
            parks: settings.park_budget.into(),
            refilled_at: None,
            budget_empty: false,
            signals: Vec::new(),
            settings,
        }
    }

    pub(crate) fn outage(&self) -> Option<Outage> {
        self.outage
    }

    /// Whether the breaker has been open at any time since `then`.
    pub(crate) fn was_open_since(&self, then: Timestamp) -> bool {
        self.outage.is_some() || self.last_outage_ended.is_some_and(|ended| ended > then)
    }

    /// Whether the guard is on and has seen nothing succeed since `then`.
    pub(crate) fn saw_no_success_since(&self, then: Timestamp) -> bool {
        self.settings.enabled && self.last_success.is_none_or(|at| at < then)
    }

    pub(crate) fn begin_batch(&mut self, now: Timestamp) {
        let elapsed = self.refilled_at.replace(now).map(|then| now.since(then)).unwrap_or_default();
        let earned = elapsed.div_duration_f64(self.settings.park_refill);
        let budget = f64::from(self.settings.park_budget);
        self.parks = (self.parks + earned).min(budget);
        // One announcement for each shortage, not one for each park that trickles through it.
        self.budget_empty &= self.parks < budget / 2.0;
    }

    /// Claims the next probe, if it is due.
    pub(crate) fn take_probe(&mut self, now: Timestamp) -> bool {
        let Some(outage) = self.outage.as_mut().filter(|outage| outage.next_probe <= now) else { return false };
        outage.next_probe = now + self.settings.probe_interval;
        true
    }

    pub(crate) fn assume_outage(&mut self, now: Timestamp) {
        self.outage.get_or_insert(Outage { since: now, next_probe: now }).next_probe = now;
    }

    fn open(&mut self, now: Timestamp) {
        if self.outage.is_none() {
            // The first probe is due at once: a run of poison may have healthy messages behind it.
            self.outage = Some(Outage { since: now, next_probe: now });
            self.signals.push(Signal::BreakerOpened);
        }
    }

    pub(crate) fn succeeded(&mut self, now: Timestamp) {
        self.parks += self.settings.parks_per_success;
        self.last_success = Some(now);
        if self.outage.take().is_some() {
            self.recent.clear();
            self.recent_failures = 0;
            self.last_outage_ended = Some(now);
            self.signals.push(Signal::BreakerClosed);
        }
        self.sample(false);
    }

    pub(crate) fn failed(&mut self, now: Timestamp) {
        self.sample(true);
        let GuardSettings { enabled, samples, failure_share, .. } = self.settings;
        if enabled && self.recent.len() >= samples && self.recent_failures as f64 >= failure_share * samples as f64 {
            self.open(now);
        }
    }

    fn sample(&mut self, failed: bool) {
        self.recent.push_back(failed);
        self.recent_failures += usize::from(failed);
        if self.recent.len() > self.settings.samples && self.recent.pop_front() == Some(true) {
            self.recent_failures -= 1;
        }
    }

    /// Spends one park, if the budget has one.
    pub(crate) fn take_park(&mut self) -> bool {
        if !self.settings.enabled {
            return true;
        }
        if self.parks >= 1.0 {
            self.parks -= 1.0;
            return true;
        }
        if !std::mem::replace(&mut self.budget_empty, true) {
            self.signals.push(Signal::ParkBudgetEmpty);
        }
        false
    }

    pub(crate) fn take_signals(&mut self) -> Vec<Signal> {
        std::mem::take(&mut self.signals)
    }
}
