//! How a batch's time is shared between its handler and the queue calls that follow.

use std::time::Duration;

use crate::Timestamp;

/// The moments that a batch goes by, in order.
///
/// ```
/// # use backstop_engine::{Timestamp, Timetable};
/// let table = Timetable::new(Timestamp::from_millis(0), Timestamp::from_millis(10_000));
/// assert_eq!((table.cutoff.as_millis(), table.stop.as_millis()), (8_000, 9_950));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timetable {
    /// The batch arrived.
    pub start: Timestamp,
    /// No further call to the handler starts, and what has been decided is carried out.
    pub cutoff: Timestamp,
    /// No further queue calls start.
    pub last_round: Timestamp,
    /// Calls to the handler that are still running are stopped.
    pub stop: Timestamp,
    /// Every message must have its outcome.
    pub deadline: Timestamp,
}

impl Timetable {
    /// For a batch that has from `start` until `deadline`.
    pub fn new(start: Timestamp, deadline: Timestamp) -> Self {
        let total = deadline.since(start);
        // Enough to make a first AWS client and a few calls on a small function.
        let for_the_queue = (total / 5).clamp(Duration::from_millis(750), Duration::from_secs(10)).min(total / 2);
        let for_the_log = (total / 200).clamp(Duration::from_millis(20), Duration::from_millis(200)).min(total / 8);
        Self {
            start,
            cutoff: deadline - for_the_queue,
            last_round: deadline - (for_the_queue / 3).min(Duration::from_millis(250)),
            stop: deadline - for_the_log,
            deadline,
        }
    }

    /// A call that runs for this long and does not end has hung.
    pub(crate) fn hang(&self) -> Duration {
        self.cutoff.since(self.start).mul_f64(0.6)
    }

    /// Whether a call that starts now has about as much time as any batch could give it.
    pub(crate) fn has_just_begun(&self, now: Timestamp) -> bool {
        now.since(self.start) <= self.stop.since(self.start) / 10
    }
}
