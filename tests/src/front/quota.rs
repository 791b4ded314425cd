//! The rate of requests that Lambda's control plane takes from a whole account.

use std::collections::VecDeque;
use std::time::Duration;

use backstop_engine::Timestamp;

pub(super) struct Quota {
    pub(super) per_second: usize,
    /// When the requests of the last second were admitted.
    admitted: VecDeque<Timestamp>,
}

impl Default for Quota {
    fn default() -> Self {
        Self { per_second: super::Front::CONTROL_PLANE_RATE, admitted: VecDeque::new() }
    }
}

impl Quota {
    pub(super) fn admit(&mut self, now: Timestamp) -> bool {
        self.admitted.retain(|at| now.since(*at) < Duration::from_secs(1));
        let has_room = self.admitted.len() < self.per_second;
        if has_room {
            self.admitted.push_back(now);
        }
        has_room
    }
}
