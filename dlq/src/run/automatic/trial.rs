//! The waves of one automatic run: when the last has had its time, and how large the next may be.
//!
//! No broker says that a message was handled. So a replay counts as a success when it has had time to come back,
//! and has not.

use std::time::Duration;

use backstop_engine::{Depth, Timestamp};
use serde::{Deserialize, Serialize};

const WIDENING: u64 = 4;
/// Fewer than this may be bad messages of their own, and not a bug that is still there.
const RETURNS_THAT_STOP: u64 = 3;
/// Replays are failing if one in this many comes back, as in a manual redrive.
const FAILING_ONE_IN: u64 = 4;
/// The run goes past this many only when they have had all the time that they took to fail before.
const SAMPLE: u64 = 5;
/// Any other wave waits no longer than this for a slow failure.
const SHORT_PATIENCE: Duration = Duration::from_mins(15);
/// How long a wave waits for a queue that was empty to be so again, or for a backlog to clear.
const CLEARING_PATIENCE: Duration = Duration::from_hours(1);
/// A consumer with no more than this waiting has reached what was sent an interval ago.
const SMALL_BACKLOG: u64 = 100;

/// A run's totals at one look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Score {
    /// Not counting followers of a parked key.
    pub(super) replayed: u64,
    pub(super) came_back: u64,
    /// The dead-letter queue's depth, plus what the run has removed. It grows by each arrival.
    pub(super) arrivals: u64,
}

/// Part of the [`Memo`](super::memo::Memo), and so stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    pub(super) run: String,
    pub(super) began: Timestamp,
    /// The score when the run began, or when a wave last passed.
    pub(super) passed: Score,
    pub(super) wave: Wave,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Wave {
    pub(super) sent_at: Timestamp,
    /// What the run had replayed before it.
    pub(super) replayed_before: u64,
    /// How long its messages may take to fail.
    patience: Duration,
    /// What the source held before it, if its broker says.
    visible_before: u64,
    was_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Send(u64),
    Stop,
}

impl Wave {
    /// `slowest` is the longest that any of its messages took to fail before.
    pub(super) fn new(
        size: u64,
        replayed_before: u64,
        slowest: Duration,
        source: Option<Depth>,
        now: Timestamp,
    ) -> Self {
        let completes_the_sample = replayed_before < SAMPLE && replayed_before + size >= SAMPLE;
        Self {
            sent_at: now,
            replayed_before,
            patience: if completes_the_sample { slowest } else { slowest.min(SHORT_PATIENCE) },
            visible_before: source.map_or(0, |depth| depth.visible),
            was_empty: source.is_some_and(|depth| depth.total() == 0),
        }
    }

    /// Whether whatever was going to come back should have, now that the source holds this much.
    pub(super) fn has_settled(&self, source: Option<Depth>, now: Timestamp, interval: Duration) -> bool {
        let waited = now.since(self.sent_at);
        let Some(depth) = source else { return waited >= interval.max(self.patience) };
        if depth.total() == 0 {
            return waited >= interval;
        }
        // A consumer that is stopped or paused returns nothing, and its queue only grows.
        let keeps_up = depth.visible <= self.visible_before;
        let may_hold_the_wave = self.was_empty || depth.visible > SMALL_BACKLOG;
        let clearing = if may_hold_the_wave { CLEARING_PATIENCE } else { Duration::ZERO };
        keeps_up && waited >= interval.max(self.patience).max(clearing)
    }
}

impl Trial {
    /// Weighs what has happened since a wave last passed. If the look could not see the whole dead-letter queue,
    /// every arrival has to count as a return.
    pub(super) fn weigh(&mut self, score: Score, saw_all: bool) -> Next {
        let tried = score.replayed.saturating_sub(self.passed.replayed);
        let seen = score.came_back.saturating_sub(self.passed.came_back);
        let back = if saw_all { seen } else { seen.max(score.arrivals.saturating_sub(self.passed.arrivals)) };
        if back * FAILING_ONE_IN < tried {
            self.passed = score;
            return Next::Send((tried - back) * WIDENING);
        }
        if back >= RETURNS_THAT_STOP { Next::Stop } else { Next::Send(1) }
    }
}
