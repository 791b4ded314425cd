//! The breaker, which protects a dependency that is down. It counts messages, not attempts.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{GuardSettings, Timestamp};

/// An open breaker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outage {
    /// When it opened.
    pub since: Timestamp,
    /// Whether it holds every message. Otherwise only retries have been seen to fail, and only they are held.
    pub holds_fresh: bool,
    /// When the handler may next be given a held message.
    pub next_probe: Timestamp,
    /// The same for one that has never failed. Such a probe says more, so it waits for no other kind.
    pub next_fresh_probe: Timestamp,
}

impl Outage {
    pub(crate) fn probe_is_due(&self, never_failed: bool, now: Timestamp) -> bool {
        now >= if never_failed { self.next_fresh_probe } else { self.next_probe }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Breaker {
    pub(super) outage: Option<Outage>,
    pub(super) last_outage_ended: Option<Timestamp>,
    pub(super) last_success: Option<Timestamp>,
    fresh: Window,
    retries: Window,
}

/// Whether each recent message failed, from the oldest failure on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Window {
    failed: VecDeque<bool>,
    began: Timestamp,
}

impl Window {
    fn add(&mut self, failed: bool, at: Timestamp, settings: &GuardSettings) {
        if self.failed.is_empty() {
            self.began = at;
        }
        self.failed.push_back(failed);
        while self.failed.len() > settings.samples || self.failed.front() == Some(&false) {
            self.failed.pop_front();
        }
    }

    fn add_successes(&mut self, count: u32, at: Timestamp, settings: &GuardSettings) {
        // Another instance may tell of successes from before the trouble.
        if !self.failed.is_empty() && at >= self.began {
            (0..settings.samples.min(count as usize)).for_each(|_| self.add(false, at, settings));
        }
    }

    fn is_failing(&self, settings: &GuardSettings) -> bool {
        let failures = || self.failed.iter().filter(|failed| **failed).count();
        self.failed.len() >= settings.samples && failures() as f64 >= settings.failure_share * settings.samples as f64
    }
}

impl Breaker {
    pub(super) fn succeeded(&mut self, count: u32, at: Timestamp, settings: &GuardSettings) {
        self.last_success = self.last_success.max(Some(at));
        if self.outage.is_some_and(|outage| at >= outage.since) {
            self.close(at);
        }
        self.fresh.add_successes(count, at, settings);
        self.retries.add_successes(count, at, settings);
    }

    pub(super) fn failed(&mut self, fresh: bool, at: Timestamp, settings: &GuardSettings) {
        if self.last_success.is_some_and(|success| success > at) {
            return;
        }
        let window = if fresh { &mut self.fresh } else { &mut self.retries };
        window.add(true, at, settings);
        if window.is_failing(settings) && self.outage.is_none_or(|outage| fresh && !outage.holds_fresh) {
            self.open(fresh, at);
        }
    }

    /// The first probe is due at once: a run of bad messages may have healthy ones behind it.
    pub(super) fn open(&mut self, holds_fresh: bool, at: Timestamp) {
        let since = self.outage.map_or(at, |outage| outage.since);
        self.outage = Some(Outage { since, holds_fresh, next_probe: at, next_fresh_probe: at });
    }

    pub(super) fn close(&mut self, at: Timestamp) {
        *self = Self { last_outage_ended: Some(at), last_success: self.last_success, ..Self::default() };
    }

    /// Takes the next probe, if it is due.
    pub(super) fn take_probe(&mut self, never_failed: bool, now: Timestamp, settings: &GuardSettings) -> bool {
        let Some(outage) = self.outage.as_mut().filter(|outage| outage.probe_is_due(never_failed, now)) else {
            return false;
        };
        outage.next_probe = now + settings.probe_interval;
        if never_failed {
            outage.next_fresh_probe = outage.next_probe;
        }
        true
    }
}
