//! The record of who paused a mapping and when a probe last saw it, and its stored form.

use std::time::Duration;

use backstop_engine::Timestamp;

use crate::Mapping;

/// Lambda takes a while to disable a mapping, and dates the change when it is done.
const SETTLING_TIME: Duration = Duration::from_mins(2);

/// Who paused a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The breaker did, and a probe may resume it.
    Automatic {
        /// When.
        at: Timestamp,
        /// When the oldest message that was seen waiting had been sent.
        oldest: Timestamp,
    },
    /// A person did, with or without Backstop. Only a person resumes it.
    Manual {
        /// When.
        at: Timestamp,
    },
}

impl Pause {
    /// When it began.
    pub fn at(self) -> Timestamp {
        let (Self::Automatic { at, .. } | Self::Manual { at }) = self;
        at
    }

    /// The value of the tag. This is a stored format.
    pub(super) fn encode(self) -> String {
        match self {
            Self::Automatic { at, oldest } => format!("v1 automatic {} {}", at.as_millis(), oldest.as_millis()),
            Self::Manual { at } => format!("v1 manual {}", at.as_millis()),
        }
    }

    pub(super) fn decode(tag: &str) -> Option<Self> {
        match tag.split(' ').collect::<Vec<_>>()[..] {
            ["v1", "automatic", at, oldest] => Some(Self::Automatic { at: time(at)?, oldest: time(oldest)? }),
            ["v1", "manual", at] => Some(Self::Manual { at: time(at)? }),
            _ => None,
        }
    }
}

/// Proof that a schedule would resume the mapping, without which it is never paused automatically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// When the schedule last ran.
    pub seen_at: Timestamp,
    /// Until then, old messages need the mapping on, so that they are parked before they expire.
    pub no_pause_before: Timestamp,
    /// When the schedule last found the mapping polling.
    pub polling_at: Option<Timestamp>,
}

impl Watch {
    /// The value of the tag. This is a stored format.
    pub(super) fn encode(self) -> String {
        let (seen_at, no_pause_before) = (self.seen_at.as_millis(), self.no_pause_before.as_millis());
        match self.polling_at {
            Some(polling_at) => format!("v2 {seen_at} {no_pause_before} {}", polling_at.as_millis()),
            None => format!("v1 {seen_at} {no_pause_before}"),
        }
    }

    pub(super) fn decode(tag: &str) -> Option<Self> {
        let (seen_at, no_pause_before, polling_at) = match tag.split(' ').collect::<Vec<_>>()[..] {
            ["v1", seen_at, no_pause_before] => (seen_at, no_pause_before, None),
            ["v2", seen_at, no_pause_before, polling_at] => (seen_at, no_pause_before, Some(time(polling_at)?)),
            _ => return None,
        };
        Some(Self { seen_at: time(seen_at)?, no_pause_before: time(no_pause_before)?, polling_at })
    }
}

/// What the tags say about one mapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PauseRecord {
    /// The last pause that Backstop recorded. It may have ended since.
    pub(super) last_pause: Option<Pause>,
    /// What the schedule last left.
    pub watch: Watch,
}

impl PauseRecord {
    /// The recorded pause, unless a probe has found the mapping polling since.
    pub fn standing_pause(&self) -> Option<Pause> {
        let has_ended = |pause: &Pause| self.watch.polling_at.is_some_and(|seen| seen > pause.at() + SETTLING_TIME);
        self.last_pause.filter(|pause| !has_ended(pause))
    }

    /// Who paused `mapping`, if it is paused.
    pub fn pause_of(&self, mapping: &Mapping) -> Option<Pause> {
        // A deployment changes a mapping too, so its date is evidence only where probes have left none.
        let changed_unwatched = |at: Timestamp| {
            self.watch.polling_at.is_none()
                && mapping.changed_at.since(at).max(at.since(mapping.changed_at)) > SETTLING_TIME
        };
        let recorded = self.standing_pause().filter(|pause| match *pause {
            Pause::Automatic { at, .. } => !changed_unwatched(at),
            Pause::Manual { .. } => true,
        });
        mapping.is_paused().then(|| recorded.unwrap_or(Pause::Manual { at: mapping.changed_at }))
    }
}

fn time(millis: &str) -> Option<Timestamp> {
    millis.parse().ok().map(Timestamp::from_millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: u64 = 1_800_000_000_000;

    fn minute(number: u64) -> Timestamp {
        Timestamp::from_millis(AT + number * 60_000)
    }

    fn who_paused(changed_at: Timestamp, watch: &str) -> Pause {
        let last_pause = Pause::decode("v1 automatic 1800000000000 1799999000000");
        let record = PauseRecord { last_pause, watch: Watch::decode(watch).unwrap() };
        let (uuid, queue, function) = Default::default();
        let mapping = Mapping { uuid, queue, function, state: "Disabled".into(), partial_failures: true, changed_at };
        record.pause_of(&mapping).unwrap()
    }

    #[test]
    fn a_pause_outlasts_a_deployment_that_changes_its_mapping() {
        let ours = who_paused(minute(30), "v2 1800001800000 0 1799999990000");
        assert_eq!(ours.encode(), "v1 automatic 1800000000000 1799999000000");
    }

    #[test]
    fn a_mapping_that_has_polled_since_our_pause_was_paused_by_a_person() {
        assert_eq!(who_paused(minute(30), "v2 1800001800000 0 1800001200000"), Pause::Manual { at: minute(30) });
    }

    #[test]
    fn with_a_first_version_watch_the_date_of_the_change_decides() {
        assert!(matches!(who_paused(minute(1), "v1 1800001800000 0"), Pause::Automatic { .. }));
        assert_eq!(who_paused(minute(30), "v1 1800001800000 0"), Pause::Manual { at: minute(30) });
    }

    #[test]
    fn a_watch_is_read_as_it_was_written() {
        for tag in ["v1 5 6", "v2 5 6 7"] {
            assert_eq!(Watch::decode(tag).unwrap().encode(), tag);
        }
    }
}
