//! The park budget, which protects the dead-letter queue. Successes earn it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{GuardSettings, Timestamp};

/// What an instance with no state table may park before it has seen what the others have.
const FIRST_SHARE: f64 = 5.0;
/// The same, where the dead-letter queue may already hold all that the budget allows.
const CAUTIOUS_SHARE: f64 = 3.0;
/// A queue's depth lags by a minute or more.
const BETWEEN_SHARES: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    /// How far it is below full. It is less than nothing where successes have been kept for parks that wait.
    spent: f64,
    refilled_at: Option<Timestamp>,
    /// When the present run of parks began. Successes from before it say nothing of it, and earn nothing.
    run_began: Option<Timestamp>,
    last_drawn_at: Timestamp,
    /// Parks that were refused, and when the last of them should have come back.
    waiting: u32,
    waiting_until: Timestamp,
}

impl Budget {
    pub(super) fn is_short(&self) -> bool {
        self.waiting > 0
    }

    /// Whether it could pay for a batch's worth of the parks that wait.
    pub(super) fn is_ample(&self, settings: &GuardSettings) -> bool {
        self.spent <= f64::from(settings.park_budget) / 2.0
    }

    /// Whether it has more to give than `before`, which parks were waiting for.
    pub(super) fn relieves(&self, before: &Self) -> bool {
        before.is_short() && self.spent <= before.spent - 1.0
    }

    pub(super) fn earn(&mut self, parks: f64, at: Timestamp) {
        if self.run_began.is_some_and(|began| at < began) {
            return;
        }
        self.spent = (self.spent - parks).max(-f64::from(self.waiting));
        // Things still work after the latest park, so the run is over.
        self.run_began.take_if(|_| self.waiting == 0 && at >= self.last_drawn_at);
    }

    pub(super) fn refused(&mut self, back_by: Timestamp) {
        self.waiting = self.waiting.saturating_add(1);
        self.waiting_until = self.waiting_until.max(back_by);
    }

    /// Retries that succeed may be the very messages that were waiting to be parked.
    pub(super) fn excuse(&mut self, messages: u32) {
        self.waiting = self.waiting.saturating_sub(messages);
        self.spent = self.spent.max(-f64::from(self.waiting));
    }

    /// Takes up to `wanted` parks for a batch that arrived at `began`, and says how many.
    pub(super) fn draw(&mut self, wanted: u32, began: Timestamp, settings: &GuardSettings) -> u32 {
        if began > self.waiting_until {
            self.excuse(u32::MAX);
        }
        let granted = wanted.min((f64::from(settings.park_budget) - self.spent) as u32);
        self.spent += f64::from(granted);
        self.waiting = self.waiting.saturating_sub(granted);
        self.run_began.get_or_insert(began);
        self.last_drawn_at = self.last_drawn_at.max(began);
        granted
    }

    /// Lets time earn a little, so that poison on an idle queue is parked in the end.
    pub(super) fn refill(&mut self, now: Timestamp, settings: &GuardSettings) {
        self.spent -= self.earned_by_time(now, settings).min(self.spent.max(0.0));
    }

    fn earned_by_time(&mut self, now: Timestamp, settings: &GuardSettings) -> f64 {
        let elapsed = self.refilled_at.map(|then| now.since(then)).unwrap_or_default();
        self.refilled_at = self.refilled_at.max(Some(now));
        elapsed.div_duration_f64(settings.park_refill)
    }
}

/// The budget of an instance that shares none. It starts small, and gets the rest of the queue's
/// budget a share at a time, less what the dead-letter queue's depth says that others have parked.
#[derive(Debug)]
pub(super) struct LoneBudget {
    pub(super) own: Budget,
    /// What is left of the queue's budget beside its own.
    common: f64,
    last_share_at: Timestamp,
    last_depth: Option<u64>,
    /// Its own parks that the depth has yet to show.
    unseen_parks: u64,
}

impl LoneBudget {
    pub(super) fn new(settings: &GuardSettings) -> Self {
        let kept_back = if settings.only_consumer {
            0.0
        } else {
            (f64::from(settings.park_budget) - first_share(settings)).max(0.0)
        };
        let own = Budget { spent: kept_back, ..Budget::default() };
        Self { own, common: kept_back, last_share_at: Timestamp::default(), last_depth: None, unseen_parks: 0 }
    }

    pub(super) fn parked(&mut self) {
        self.unseen_parks += 1;
    }

    /// Takes in a fresh reading of the dead-letter queue, which has no depth if it cannot be read.
    pub(super) fn look(&mut self, depth: Option<u64>, now: Timestamp, settings: &GuardSettings) {
        let full = f64::from(settings.park_budget);
        if self.own.refilled_at.is_none() {
            self.last_share_at = now;
            if !settings.only_consumer && depth.is_some_and(|depth| depth as f64 >= full) {
                self.own.spent += (FIRST_SHARE - CAUTIOUS_SHARE).min(full - 1.0 - self.own.spent).max(0.0);
                self.common = 0.0;
            }
        }
        let growth = depth.zip(self.last_depth).map_or(0, |(depth, before)| depth.saturating_sub(before));
        let by_others = growth.saturating_sub(self.unseen_parks);
        (self.last_depth, self.unseen_parks) = (depth, self.unseen_parks.saturating_sub(growth));
        let unspent = self.common + self.own.earned_by_time(now, settings) - by_others as f64;
        self.common = unspent.clamp(-full, self.own.spent.max(0.0));

        if now.since(self.last_share_at) >= BETWEEN_SHARES {
            let in_hand = full - self.own.spent;
            let share = self.common.min(first_share(settings) - in_hand).max(0.0);
            (self.common, self.own.spent, self.last_share_at) = (self.common - share, self.own.spent - share, now);
        }
    }
}

/// An operator who raises the budget raises this with it.
fn first_share(settings: &GuardSettings) -> f64 {
    FIRST_SHARE.max(f64::from(settings.park_budget) / 4.0)
}
