//! How instances make one guard of theirs: each adds its evidence to the stored state, and takes
//! its probes and parks from that. The driver does the reading and the conditional write.

use std::collections::VecDeque;

use super::snapshot::{Evidence, GuardState};
use super::{Guard, Outage};
use crate::{GuardSettings, Timestamp};

/// What a batch needs from the fleet's guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// When the batch arrived.
    pub(crate) began: Timestamp,
    /// A probe, if one is due, and whether it would be of a message that has never failed.
    pub(crate) probe: Option<bool>,
    pub(crate) parks: u32,
}

impl Claim {
    /// Whether it asks for a probe that, as far as this instance knows, is due.
    pub fn needs_probe(&self, outage: Outage, now: Timestamp) -> bool {
        self.probe.is_some_and(|never_failed| outage.probe_is_due(never_failed, now))
    }

    /// Whether it asks for parks.
    pub fn needs_parks(&self) -> bool {
        self.parks > 0
    }
}

/// An instance's evidence, on its way to the store. Give it back with [`Tracker::shared`](crate::Tracker::shared).
#[derive(Debug)]
pub struct News {
    evidence: VecDeque<Evidence>,
    settings: GuardSettings,
}

/// The stored state with an instance's news and claim in it.
#[derive(Clone, Debug)]
pub struct Merged {
    /// What to store.
    pub state: GuardState,
    /// Whether the write grants or earns something that is waited for, or opens or closes the breaker, so that it is worth a second try.
    pub matters: bool,
    probe: bool,
    parks: u32,
}

impl News {
    /// Whether the instance has seen nothing since it last wrote.
    pub fn is_empty(&self) -> bool {
        self.evidence.is_empty()
    }

    /// Adds the news to `stored`, and takes from it what `claim` asks for.
    pub fn merge(&self, stored: &GuardState, claim: Claim, now: Timestamp) -> Merged {
        let (mut state, settings) = (stored.clone(), &self.settings);
        self.evidence.iter().for_each(|evidence| state.apply(evidence, settings));
        state.incidents.review(now);
        // A fleet holds only retries when it cannot park them. Another instance's earnings may have changed that.
        if state.outage().is_some_and(|outage| !outage.holds_fresh) && state.budget.is_ample(settings) {
            state.breaker.close(now);
        }
        let scope = |state: &GuardState| state.outage().map(|outage| outage.holds_fresh);
        let breaker_changed = scope(&state) != scope(stored);
        let brings_relief = state.budget.relieves(&stored.budget);
        let probe = claim.probe.is_some_and(|never_failed| state.breaker.take_probe(never_failed, now, settings));
        let mut parks = 0;
        if claim.needs_parks() {
            state.budget.refill(now, settings);
            parks = state.budget.draw(claim.parks, claim.began, settings);
        }
        Merged { matters: breaker_changed || brings_relief || probe || parks > 0, state, probe, parks }
    }
}

/// How an exchange with the store ended.
#[derive(Debug)]
pub enum Exchange {
    /// The merged state was stored.
    Stored(Merged),
    /// This state was read, and nothing was written.
    Read(GuardState),
    /// The store did not answer, so the instance carries on alone.
    Failed,
}

impl Guard {
    pub(crate) fn take_news(&mut self) -> News {
        News { evidence: std::mem::take(&mut self.unshared), settings: self.settings.clone() }
    }

    pub(crate) fn shared(&mut self, mut news: News, exchange: Exchange) {
        self.is_shared = !matches!(exchange, Exchange::Failed);
        let state = match exchange {
            Exchange::Stored(merged) => {
                news.evidence.clear();
                self.holds_probe |= merged.probe;
                self.parks_in_hand += merged.parks;
                Some(merged.state)
            }
            Exchange::Read(state) => Some(state),
            Exchange::Failed => None,
        };
        // Other batches may have seen more meanwhile.
        news.evidence.append(&mut self.unshared);
        self.unshared = news.evidence;
        if let Some(mut state) = state {
            self.unshared.iter().for_each(|evidence| state.apply(evidence, &self.settings));
            self.state = state;
        }
    }
}
