//! Incidents: causes that hit a large share of fresh messages, even if most succeed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cause, Timestamp};

const FEWEST_MESSAGES: f64 = 8.0;
const OPENING_SHARE: f64 = 0.15;
const CLOSING_SHARE: f64 = 0.08;
/// On an idle queue, this many transient failures are enough, if almost nothing else is seen.
const FEWEST_ON_IDLE_QUEUE: f64 = 3.0;
const IDLE_SHARE: f64 = 0.9;
/// This many fresh messages in a row succeed only once the trouble is over.
const ALL_CLEAR: u32 = 40;
/// The counts are halved at this many messages, so that they speak of recent ones.
const MEMORY: f64 = 200.0;
/// Instances do not report in order, so a success is later than a failure only by this much.
const DISORDER: Duration = Duration::from_secs(1);
const MOST_CAUSES: usize = 8;
/// The longest that an incident keeps a message from being parked.
pub(crate) const LONGEST_INCIDENT: Duration = Duration::from_hours(12);

/// A cause that is hitting a large share of messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    /// What they fail of.
    pub cause: Cause,
    /// When it became an incident.
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Incidents {
    /// Fresh messages since the first of these causes was seen.
    messages: f64,
    causes: Vec<Tally>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Tally {
    cause: Cause,
    messages: f64,
    last_seen: Timestamp,
    successes_since: u32,
    incident_since: Option<Timestamp>,
}

impl Incidents {
    pub(super) fn open(&self) -> impl Iterator<Item = Incident> {
        self.causes
            .iter()
            .filter_map(|tally| Some(Incident { since: tally.incident_since?, cause: tally.cause.clone() }))
    }

    pub(super) fn succeeded(&mut self, count: u32, at: Timestamp) {
        if self.causes.is_empty() {
            return;
        }
        self.messages += f64::from(count);
        for tally in self.causes.iter_mut().filter(|tally| at > tally.last_seen + DISORDER) {
            tally.successes_since = tally.successes_since.saturating_add(count);
        }
        self.review(at);
    }

    pub(super) fn failed(&mut self, cause: &Cause, transient: bool, at: Timestamp) {
        self.review(at);
        if !self.causes.iter().any(|tally| tally.cause == *cause) {
            self.causes.sort_by(|one, other| other.messages.total_cmp(&one.messages));
            self.causes.truncate(MOST_CAUSES - 1);
            self.causes.push(Tally { cause: cause.clone(), ..Tally::default() });
        }
        self.messages += 1.0;
        for tally in self.causes.iter_mut().filter(|tally| tally.cause == *cause) {
            (tally.messages, tally.successes_since, tally.last_seen) =
                (tally.messages + 1.0, 0, tally.last_seen.max(at));
            let share = tally.messages / self.messages;
            let widespread = tally.messages >= FEWEST_MESSAGES && share >= OPENING_SHARE;
            let all_there_is = transient && tally.messages >= FEWEST_ON_IDLE_QUEUE && share >= IDLE_SHARE;
            if widespread || all_there_is {
                tally.incident_since.get_or_insert(at);
            }
        }
    }

    /// Lets old evidence fade, and ends the incidents that it no longer bears out.
    pub(super) fn review(&mut self, now: Timestamp) {
        self.causes.retain(|tally| tally.successes_since < ALL_CLEAR && now.since(tally.last_seen) < LONGEST_INCIDENT);
        let fade = match self.messages {
            _ if self.causes.is_empty() => 0.0,
            messages if messages >= MEMORY => MEMORY / 2.0 / messages,
            _ => 1.0,
        };
        self.messages *= fade;
        for tally in &mut self.causes {
            tally.messages *= fade;
            tally.incident_since.take_if(|_| tally.messages < CLOSING_SHARE * self.messages);
        }
    }
}
