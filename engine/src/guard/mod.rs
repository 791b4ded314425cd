//! The outage guard, which weighs a policy's verdict against what happens to other messages.

mod breaker;
mod budget;
mod incidents;
mod sharing;
mod snapshot;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::breaker::Outage;
use self::budget::LoneBudget;
pub use self::incidents::Incident;
pub(crate) use self::incidents::LONGEST_INCIDENT;
pub use self::sharing::{Claim, Exchange, Merged, News};
use self::snapshot::Evidence;
pub use self::snapshot::GuardState;
use crate::{Cause, GuardSettings, Timestamp};

/// Older evidence that has found no way to the store is forgotten.
const MOST_UNSHARED: usize = 256;
/// Successes within one such span are reported as one.
const SUCCESS_SPAN_MS: u64 = 1000;

/// A change in the guard that operators should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Signal {
    /// Most recent messages failed, so the handler now gets only probes.
    BreakerOpened,
    /// An attempt succeeded.
    BreakerClosed,
    /// Parks have become holds.
    ParkBudgetEmpty,
    /// One cause is hitting a large share of messages.
    IncidentOpened,
    /// It no longer is.
    IncidentClosed,
}

impl Signal {
    /// Its spelling in logs, JSON and flags.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug)]
pub(crate) struct Guard {
    settings: GuardSettings,
    /// The fleet's state as it was last read, with all that this instance has seen since.
    state: GuardState,
    unshared: VecDeque<Evidence>,
    /// Whether the store answered when it was last asked. Probes and parks then come only from there.
    is_shared: bool,
    holds_probe: bool,
    parks_in_hand: u32,
    lone_budget: LoneBudget,
    told: Told,
}

/// What operators have last been told.
#[derive(Debug, Default)]
struct Told {
    breaker_open: bool,
    budget_empty: bool,
    incidents: Vec<Incident>,
}

impl Guard {
    pub(crate) fn new(settings: GuardSettings) -> Self {
        Self {
            state: GuardState::default(),
            unshared: VecDeque::new(),
            is_shared: false,
            holds_probe: false,
            parks_in_hand: 0,
            lone_budget: LoneBudget::new(&settings),
            told: Told::default(),
            settings,
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) fn outage(&self) -> Option<Outage> {
        self.state.outage()
    }

    pub(crate) fn incidents(&self) -> Vec<Incident> {
        self.state.incidents()
    }

    /// Whether the breaker has been open at any time since `then`.
    pub(crate) fn was_open_since(&self, then: Timestamp) -> bool {
        self.outage().is_some() || self.state.breaker.last_outage_ended.is_some_and(|ended| ended > then)
    }

    /// Whether the guard is on and has seen nothing succeed since `then`.
    pub(crate) fn saw_no_success_since(&self, then: Timestamp) -> bool {
        self.settings.enabled && self.state.breaker.last_success.is_none_or(|at| at < then)
    }

    pub(crate) fn succeeded(&mut self, fresh: bool, at: Timestamp) {
        self.note(Evidence::Successes { fresh: fresh.into(), retries: (!fresh).into(), earned: 0.0, at });
    }

    /// Adds what a batch's successes earned and it did not spend.
    pub(crate) fn earned(&mut self, parks: f64, at: Timestamp) {
        self.note(Evidence::Successes { fresh: 0, retries: 0, earned: parks, at });
    }

    pub(crate) fn failed(&mut self, fresh: bool, at: Timestamp) {
        let before = self.outage();
        self.note(Evidence::Failure { fresh, at });
        self.holds_probe |= self.outage() != before;
    }

    pub(crate) fn saw_cause(&mut self, cause: Cause, transient: bool, at: Timestamp) {
        self.note(Evidence::Cause { cause: cause.into(), transient, at });
    }

    pub(crate) fn saw_dead_letters(&mut self, depth: Option<u64>, now: Timestamp) {
        self.lone_budget.look(depth, now, &self.settings);
        self.state.incidents.review(now);
    }

    pub(crate) fn assume_outage(&mut self, now: Timestamp) {
        self.state.breaker.open(true, now);
        self.holds_probe = true;
    }

    pub(crate) fn may_probe(&self, never_failed: bool, now: Timestamp) -> bool {
        self.holds_probe
            || !self.is_shared && self.outage().is_some_and(|outage| outage.probe_is_due(never_failed, now))
    }

    /// Claims the next probe, if it is this instance's.
    pub(crate) fn take_probe(&mut self, never_failed: bool, now: Timestamp) -> bool {
        let allowed = self.may_probe(never_failed, now);
        if allowed {
            self.holds_probe = false;
            self.state.breaker.take_probe(never_failed, now, &self.settings);
        }
        allowed
    }

    /// How many of `wanted` parks it would have to get from the store.
    pub(crate) fn parks_lacking(&self, wanted: u32) -> u32 {
        wanted.saturating_sub(self.parks_in_hand)
    }

    /// Spends one park on a message of a batch that arrived at `began`, if the budget has one.
    pub(crate) fn take_park(&mut self, began: Timestamp) -> bool {
        if self.parks_in_hand > 0 {
            self.parks_in_hand -= 1;
            return true;
        }
        !self.settings.enabled || !self.is_shared && self.lone_budget.own.draw(1, began, &self.settings) == 1
    }

    pub(crate) fn parked(&mut self) {
        self.lone_budget.parked();
    }

    /// Notes a park that has to wait, for about `hold`.
    pub(crate) fn refused_park(&mut self, hold: Duration, at: Timestamp) {
        self.note(Evidence::RefusedPark { back_by: at + hold.saturating_mul(2), at });
    }

    /// What has changed since the last call.
    pub(crate) fn take_signals(&mut self) -> Vec<Signal> {
        let budget = if self.is_shared { &self.state.budget } else { &self.lone_budget.own };
        let now = Told {
            breaker_open: self.outage().is_some(),
            budget_empty: budget.is_short(),
            incidents: self.incidents(),
        };
        let before = std::mem::replace(&mut self.told, now);
        let now = &self.told;
        let has_more = |one: &Told, other: &Told| {
            one.incidents.iter().any(|incident| other.incidents.iter().all(|known| known.cause != incident.cause))
        };
        let changes = [
            (Signal::BreakerOpened, now.breaker_open && !before.breaker_open),
            (Signal::BreakerClosed, before.breaker_open && !now.breaker_open),
            (Signal::ParkBudgetEmpty, now.budget_empty && !before.budget_empty),
            (Signal::IncidentOpened, has_more(now, &before)),
            (Signal::IncidentClosed, has_more(&before, now)),
        ];
        changes.into_iter().filter(|(_, happened)| *happened).map(|(signal, _)| signal).collect()
    }

    fn note(&mut self, evidence: Evidence) {
        if !self.settings.enabled {
            return;
        }
        self.state.apply(&evidence, &self.settings);
        self.holds_probe &= self.state.outage().is_some();
        evidence.apply_to(&mut self.lone_budget.own);
        match (self.unshared.back_mut(), evidence) {
            (
                Some(Evidence::Successes { fresh, retries, earned, at }),
                Evidence::Successes { fresh: more_fresh, retries: more_retries, earned: more_earned, at: later },
            ) if at.as_millis() / SUCCESS_SPAN_MS == later.as_millis() / SUCCESS_SPAN_MS => {
                (*fresh, *retries, *earned, *at) =
                    (*fresh + more_fresh, *retries + more_retries, *earned + more_earned, later);
            }
            (_, evidence) => self.unshared.push_back(evidence),
        }
        if self.unshared.len() > MOST_UNSHARED {
            self.unshared.pop_front();
        }
    }
}
