//! How fast messages are being taken, which says how many to pull ahead.

use std::time::Duration;

use backstop_engine::Timestamp;

/// No more is pulled ahead than was taken in this time, so a slow worker keeps nothing from the others.
const WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Demand {
    window_began: Timestamp,
    in_this_window: usize,
    in_last_window: usize,
}

impl Demand {
    pub(super) fn add(&mut self, messages: usize, now: Timestamp) {
        self.advance(now);
        self.in_this_window += messages;
    }

    /// About how many were taken in the last second.
    pub(super) fn recent(&mut self, now: Timestamp) -> usize {
        self.advance(now);
        self.in_this_window.max(self.in_last_window)
    }

    fn advance(&mut self, now: Timestamp) {
        let age = now.since(self.window_began);
        if age >= WINDOW {
            let in_last_window = if age < 2 * WINDOW { self.in_this_window } else { 0 };
            *self = Self { window_began: now, in_this_window: 0, in_last_window };
        }
    }
}
