//! What the automatic redrive remembers between steps, and when that calls for a look. This is a stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use backstop_engine::Timestamp;
use serde::{Deserialize, Serialize};

use super::trial::Trial;
use crate::journal::{QueueLock, names};
use crate::run::footing::REST;
use crate::{Error, Journals, Result};

const VERSION: u32 = 1;
/// After a look that found nothing to do, or a failure, the next try waits this many intervals, and then twice as long.
const FIRST_BACKOFF: u32 = 5;
const LONGEST_BACKOFF: u32 = 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memo {
    v: u32,
    /// The SHA-256 of the policy that the rest is about.
    pub(super) policy_hash: String,
    /// When a step first went by that policy.
    pub(super) policy_since: Timestamp,
    pub(super) last_look: Option<LastLook>,
    /// The run that is under way.
    pub(super) trial: Option<Trial>,
    /// The policies whose replays came back, by their hashes. Workers may differ in their policies during a deploy.
    pub(super) stopped_until: BTreeMap<String, Timestamp>,
    /// Set when a step failed.
    pub(super) retry_at: Option<Timestamp>,
    /// Looks in a row that led to no replay.
    pub(super) fruitless: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LastLook {
    pub(super) at: Timestamp,
    /// The dead-letter queue's depth then. None if that is unknown, or the look left work undone.
    pub(super) depth: Option<u64>,
    /// When the policy will choose a message that is too young for it now.
    pub(super) wake_at: Option<Timestamp>,
}

fn name(source: &str) -> String {
    format!("automatic/{}.json", names::of_queue(source))
}

impl Memo {
    /// Forgets all that was about the policy so far, and gives back its run.
    pub(super) fn change_policy(&mut self, policy_hash: &str, now: Timestamp) -> Option<Trial> {
        let stopped_until = std::mem::take(&mut self.stopped_until);
        let fresh =
            Self { v: VERSION, policy_hash: policy_hash.into(), policy_since: now, stopped_until, ..Self::default() };
        std::mem::replace(self, fresh).trial
    }

    pub(super) async fn read(journals: &Journals, source: &str) -> Result<Self> {
        let name = name(source);
        let Some(bytes) = journals.read_note(&name).await? else { return Ok(Self::default()) };
        let memo = serde_json::from_slice(&bytes).ok().filter(|memo: &Self| memo.v == VERSION);
        let refusal = || format!("{name}, beside the journals, is damaged or a later release's; upgrade, or remove it");
        memo.ok_or_else(|| Error::Refused(refusal()))
    }

    pub(super) async fn write(&self, journals: &Journals, source: &str, lock: &QueueLock) -> Result<()> {
        journals.write_note(&name(source), &serde_json::to_vec(self).unwrap_or_default(), lock).await
    }

    pub(super) fn backoff(&self, interval: Duration) -> Duration {
        let doublings = self.fruitless.saturating_sub(1);
        interval * FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_BACKOFF)
    }

    /// Whether a look could find something new, now that the dead-letter queue has this depth.
    pub(super) fn calls_for_a_look(&self, depth: Option<u64>, now: Timestamp, interval: Duration) -> bool {
        let Some(last) = &self.last_look else { return true };
        let (has_changed, waited) = (depth.is_none() || depth != last.depth, now.since(last.at));
        let has_aged = last.wake_at.is_some_and(|at| at <= now);
        // Arrivals and expiries can cancel out, and what came back is due another try.
        let is_overdue = waited >= REST && depth != Some(0);
        (has_changed || has_aged) && waited >= self.backoff(interval) || is_overdue
    }
}
