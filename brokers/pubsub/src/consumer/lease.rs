//! How long Google hides one pulled message, and how long it should.

use std::time::Duration;

use backstop_engine::Timestamp;

use crate::api::LONGEST_DEADLINE;

/// The time until which a message is wanted while it is kept in memory.
pub(super) const KEPT: Timestamp = Timestamp::from_millis(u64::MAX);
/// The deadline that such a message is given at a time, and so the longest that a crash strands it.
const KEPT_DEADLINE: Duration = Duration::from_secs(30);
/// Deadlines are in whole seconds.
const PRECISION: Duration = Duration::from_secs(1);

/// The subscription that a message was pulled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Main,
    Retries,
}

#[derive(Debug)]
pub(super) struct Lease {
    pub(super) lane: Lane,
    pub(super) ack_id: String,
    pub(super) wanted_until: Timestamp,
    /// Tells its latest receipt from earlier ones. Zero if it has none.
    pub(super) handout: u64,
    /// Its receipt in the backlog, if it keeps an order.
    pub(super) backlog_receipt: Option<String>,
    /// Its ordering key, if it keeps an order and Google does not count its deliveries.
    pub(super) uncounted_key: Option<String>,
    ends_at: Timestamp,
    renew_at: Timestamp,
}

impl Lease {
    /// Of a message that has just been pulled, and is due at `due`.
    pub(super) fn new(lane: Lane, ack_id: String, deadline: Duration, due: Timestamp, now: Timestamp) -> Self {
        let mut lease = Self { lane, ack_id, wanted_until: due, ..Self::awaited(now) };
        lease.granted(deadline, now);
        lease
    }

    /// Stands for a copy that has not been pulled yet.
    pub(super) fn awaited(due: Timestamp) -> Self {
        Self {
            lane: Lane::Retries,
            ack_id: String::new(),
            wanted_until: Timestamp::default(),
            handout: 0,
            backlog_receipt: None,
            uncounted_key: None,
            ends_at: due,
            renew_at: due,
        }
    }

    /// Takes over the ack id and the deadline of a new delivery of the same message.
    pub(super) fn continue_as(&mut self, newer: Self) {
        (self.ack_id, self.ends_at, self.renew_at) = (newer.ack_id, newer.ends_at, newer.renew_at);
    }

    /// The deadline to ask for, in seconds. A longer wait than one call can set takes several.
    pub(super) fn next_deadline(&self, now: Timestamp) -> u64 {
        let wanted = if self.wanted_until == KEPT { KEPT_DEADLINE } else { self.wanted_until.since(now) };
        wanted.min(LONGEST_DEADLINE).as_secs_f64().ceil() as u64
    }

    pub(super) fn granted(&mut self, deadline: Duration, asked_at: Timestamp) {
        (self.ends_at, self.renew_at) = (asked_at + deadline, asked_at + deadline / 2);
    }

    pub(super) fn needs_renewal(&self, now: Timestamp) -> bool {
        self.wanted_until > self.ends_at && (self.renew_at..self.ends_at).contains(&now)
    }

    pub(super) fn outlasts_its_use(&self) -> bool {
        self.ends_at.since(self.wanted_until) >= PRECISION
    }

    pub(super) fn has_ended(&self, now: Timestamp) -> bool {
        self.ends_at <= now
    }
}
