//! How much a worker receives while its breaker is open.
//!
//! Each receive of a message that cannot run is wasted, so the worker rests and takes only probes.
//! Two things cannot be seen from the head of the queue, and each breaks the rest:
//!
//! - Healthy messages may lie behind a run of poison. So the worker now and then looks ahead: it has
//!   the driver hold the messages at the head, and probes with the furthest that it reached.
//! - The backlog is ageing. Well before retention, the worker polls freely again, so that the driver
//!   sees every message in time to park or copy it.

use std::collections::BTreeMap;
use std::time::Duration;

use backstop_engine::{Class, Outage, Outcome, Timestamp};

use crate::Report;

/// The rest ends when the oldest message known has had this share of its retention. The remainder is
/// for messages older than any seen, since a queue need not give its oldest first.
const RESTING_SHARE: u32 = 4;
const LONGEST_BLIND_REST: Duration = Duration::from_hours(3);
/// How old an outage must be for a look-ahead, where the failures point to the dependency.
const DEPENDENCY_PATIENCE: Duration = Duration::from_mins(10);
/// Each look-ahead waits until the outage is this many times as old as at the last.
const LOOK_SPACING: u32 = 4;
/// How many messages the first look-ahead passes. Each later one goes ten times as far.
const FIRST_REACH: usize = 300;
/// Well within the 120,000 messages that SQS lets a queue have hidden.
const FURTHEST_REACH: usize = 100_000;
/// Messages in each poll of a look-ahead.
const STRIDE: usize = 10;
const MINUTE_MS: u64 = 60_000;

/// What to receive next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gait {
    /// As much as there is room for.
    Flow,
    /// One message.
    Probe,
    /// This many more, to be kept `until` the next probe.
    LookAhead { messages: usize, until: Timestamp },
    /// Nothing.
    Rest { until: Timestamp },
}

pub(super) struct Pace {
    retention: Duration,
    /// For each minute in which messages that were put back are due, when the oldest was sent.
    put_back: BTreeMap<u64, Timestamp>,
    /// Whether the latest failure might be the message's own fault.
    suspects_poison: bool,
    rest: Option<Rest>,
}

/// What is known of the queue in the present outage.
struct Rest {
    outage_began: Timestamp,
    oldest_sent_at: Timestamp,
    /// How old the outage must be for the next look-ahead.
    next_look: Duration,
    reach: usize,
    /// Messages that the look-ahead under way has yet to pass.
    to_pass: usize,
}

/// How long a worker may leave its backlog unseen. Any message that nears retention meanwhile is still met
/// within the engine's margin.
pub(super) fn longest_blind_rest(retention: Duration) -> Duration {
    if retention == Duration::MAX { Duration::MAX } else { (retention / 20).min(LONGEST_BLIND_REST) }
}

impl Pace {
    pub(super) fn new(retention: Duration) -> Self {
        Self { retention, put_back: BTreeMap::new(), suspects_poison: false, rest: None }
    }

    pub(super) fn gait(&mut self, outage: Option<Outage>, now: Timestamp) -> Gait {
        let outage = outage.filter(|outage| outage.holds_fresh);
        self.follow(outage);
        let (rest_ends, suspects_poison) = (self.rest_ends(), self.suspects_poison);
        let (Some(outage), Some(rest)) = (outage, &mut self.rest) else { return Gait::Flow };
        if now >= rest_ends {
            rest.to_pass = 0;
            return Gait::Flow;
        }
        let until = outage.next_probe.min(rest_ends);
        let age_at_probe = outage.next_probe.since(outage.since);
        let worth_a_look = suspects_poison || age_at_probe >= DEPENDENCY_PATIENCE;
        if worth_a_look && now < until && age_at_probe >= rest.next_look {
            rest.next_look = age_at_probe.saturating_mul(LOOK_SPACING);
            rest.to_pass = rest.reach;
            rest.reach = (rest.reach * 10).min(FURTHEST_REACH);
        }
        match rest.to_pass {
            0 if now < until => Gait::Rest { until },
            0 => Gait::Probe,
            to_pass => Gait::LookAhead { messages: to_pass.min(STRIDE), until },
        }
    }

    /// When the worker must poll freely again, if the outage lasts.
    pub(super) fn rest_ends(&self) -> Timestamp {
        let longest = self.retention / RESTING_SHARE;
        let blind = longest_blind_rest(self.retention);
        self.rest
            .as_ref()
            .map(|rest| (rest.oldest_sent_at + longest).min(rest.outage_began + blind))
            .unwrap_or_default()
    }

    /// Counts the messages of a poll. Returns whether it was part of a look-ahead.
    pub(super) fn polled(&mut self, messages: usize) -> bool {
        let Some(rest) = self.rest.as_mut().filter(|rest| rest.to_pass > 0) else { return false };
        rest.to_pass = if messages == 0 { 0 } else { rest.to_pass.saturating_sub(messages) };
        true
    }

    pub(super) fn learn_from(&mut self, report: &Report, retention: Option<Duration>, now: Timestamp) {
        self.retention = retention.unwrap_or(self.retention);
        if report.outage.is_some_and(|outage| outage.holds_fresh) {
            self.follow(report.outage);
        }
        for decision in &report.decisions {
            let sent_at = decision.message.delivery.sent_at;
            if let Some(rest) = &mut self.rest {
                rest.oldest_sent_at = rest.oldest_sent_at.min(sent_at);
            }
            if let Outcome::Waiting { delay, .. } = decision.outcome {
                let due = (now + delay.unwrap_or_default()).as_millis() / MINUTE_MS;
                self.put_back.entry(due).and_modify(|oldest| *oldest = sent_at.min(*oldest)).or_insert(sent_at);
            }
            if let Some(judgement) = &decision.judgement {
                self.suspects_poison = !matches!(judgement.verdict.class, Class::Transient | Class::Throttled);
            }
        }
        // What was due earlier has come back, or is counted in the rest.
        let this_minute = now.as_millis() / MINUTE_MS;
        while let Some(earliest) = self.put_back.first_entry().filter(|entry| entry.key() + 1 < this_minute) {
            earliest.remove();
        }
    }

    /// Starts a rest when the breaker opens, and ends it when the breaker closes.
    fn follow(&mut self, outage: Option<Outage>) {
        let began = outage.map(|outage| outage.since);
        if began != self.rest.as_ref().map(|rest| rest.outage_began) {
            self.rest = began.map(|began| Rest {
                outage_began: began,
                oldest_sent_at: self.put_back.values().copied().fold(began, Timestamp::min),
                next_look: Duration::ZERO,
                reach: FIRST_REACH,
                to_pass: 0,
            });
        }
    }
}
