//! The guard's state, which a fleet can share, and the evidence that changes it.

use serde::{Deserialize, Serialize};

use super::breaker::{Breaker, Outage};
use super::budget::Budget;
use super::incidents::{Incident, Incidents};
use crate::{Cause, GuardSettings, Timestamp};

/// Something that an instance has seen.
#[derive(Clone, Debug)]
pub(super) enum Evidence {
    /// Messages succeeded, up to `at`, of which `retries` had failed before.
    Successes { fresh: u32, retries: u32, earned: f64, at: Timestamp },
    /// A message failed that is not known to have failed before.
    Failure { fresh: bool, at: Timestamp },
    /// A fresh message failed of this cause.
    Cause { cause: Box<Cause>, transient: bool, at: Timestamp },
    /// The budget refused a park.
    RefusedPark { back_by: Timestamp, at: Timestamp },
}

/// What is known of a queue's health. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardState {
    v: u32,
    #[serde(default)]
    pub(super) breaker: Breaker,
    #[serde(default)]
    pub(super) budget: Budget,
    #[serde(default)]
    pub(super) incidents: Incidents,
}

impl Default for GuardState {
    fn default() -> Self {
        Self {
            v: Self::VERSION,
            breaker: Breaker::default(),
            budget: Budget::default(),
            incidents: Incidents::default(),
        }
    }
}

impl GuardState {
    const VERSION: u32 = 1;

    /// Reads what [`to_json`](Self::to_json) wrote. None if it is damaged, or a later release's.
    pub fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().filter(|state: &Self| state.v == Self::VERSION)
    }

    /// As it is stored.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The outage, if the breaker is open.
    pub fn outage(&self) -> Option<Outage> {
        self.breaker.outage
    }

    /// The incidents that are open.
    pub fn incidents(&self) -> Vec<Incident> {
        self.incidents.open().collect()
    }

    pub(super) fn apply(&mut self, evidence: &Evidence, settings: &GuardSettings) {
        match *evidence {
            Evidence::Successes { fresh, retries, at, .. } if fresh + retries > 0 => {
                self.breaker.succeeded(fresh + retries, at, settings);
                self.incidents.succeeded(fresh, at);
            }
            Evidence::Successes { .. } => {}
            Evidence::Failure { fresh, at } => self.breaker.failed(fresh, at, settings),
            Evidence::Cause { ref cause, transient, at } => self.incidents.failed(cause, transient, at),
            // Running what cannot be parked again and again helps nobody.
            Evidence::RefusedPark { at, .. } => self.breaker.failed(false, at, settings),
        }
        evidence.apply_to(&mut self.budget);
    }
}

impl Evidence {
    pub(super) fn apply_to(&self, budget: &mut Budget) {
        match *self {
            Self::Successes { retries, earned, at, .. } => {
                budget.excuse(retries);
                budget.earn(earned, at);
            }
            Self::RefusedPark { back_by, .. } => budget.refused(back_by),
            Self::Failure { .. } | Self::Cause { .. } => {}
        }
    }
}
