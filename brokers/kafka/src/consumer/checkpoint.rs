//! What a commit says about a partition. This is a stored format.
//!
//! The committed offset is the first unfinished record, so any other consumer can take over and lose
//! nothing. The commit's metadata adds how far the work has really gone, and what it has left behind.
//! If that is too much, it holds the start of it, after the place of the [whole](super::overflow).

use backstop_engine::Timestamp;
use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use rdkafka::Offset;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use serde::{Deserialize, Serialize};

use crate::topics::stable_hash;

/// Names the format and its version.
const PREFIX: &str = "backstop:1:";
/// Version 2 is the numbers of an [`Overflow`], and then version 1. It is written only when it is needed.
const OVERFLOW_PREFIX: &str = "backstop:2:";
/// Kafka's default for `offset.metadata.max.bytes`.
pub(super) const USUAL_METADATA_BYTES: usize = 4096;

/// Stands for a key. Two keys that share one may wait for each other or run twice, and lose nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct KeyHash([u8; 4]);

impl KeyHash {
    pub(super) fn of(key: &[u8]) -> Self {
        let hash = stable_hash(key);
        Self(((hash ^ (hash >> 32)) as u32).to_be_bytes())
    }
}

/// What a record that has been given out must not forget in a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Past {
    pub(super) receives: u32,
    pub(super) first_received_at: Timestamp,
    /// When its wait ends, if it is waiting.
    pub(super) due: Option<Timestamp>,
}

/// One unfinished record or, with a key, that record and every later one of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unfinished {
    pub(crate) offset: i64,
    pub(super) key: Option<KeyHash>,
    pub(super) past: Option<Past>,
}

/// Every record before `through` is finished, except for `unfinished`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    pub(crate) through: i64,
    /// By offset.
    pub(crate) unfinished: Vec<Unfinished>,
}

/// Where the whole of a checkpoint is, and enough of it to tell the group's lag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Overflow {
    /// The offset of its record in the group's progress topic.
    pub(super) at: i64,
    through: i64,
    unfinished: u64,
}

/// What the group has committed for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Commit {
    pub(super) offset: i64,
    /// As much as fitted, which is safe to go on from.
    pub(super) checkpoint: Checkpoint,
    pub(super) overflow: Option<Overflow>,
}

/// Small numbers take few bytes, so each offset counts from the one before, and each time from `epoch_s`.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// Tools that move a group's offsets may keep its metadata, which then no longer holds.
    offset: i64,
    epoch_s: u64,
    entries: Vec<StoredEntry>,
    /// From the last entry to `through`.
    last_gap: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    gap: u64,
    key: Option<KeyHash>,
    /// Receives, the first of them, and the end of its wait or 0.
    past: Option<(u32, u64, u64)>,
}

impl Commit {
    /// None if the group has none for this partition.
    pub(crate) fn of(commit: &TopicPartitionListElem<'_>) -> Option<Self> {
        let Offset::Offset(offset) = commit.offset() else { return None };
        Some(Self::decode(offset, commit.metadata()))
    }

    pub(crate) fn decode(offset: i64, metadata: &str) -> Self {
        let with_overflow = || {
            let mut parts = metadata.strip_prefix(OVERFLOW_PREFIX)?.splitn(4, ':');
            let mut number = || parts.next()?.parse::<i64>().ok().filter(|number| *number >= 0);
            let overflow = Overflow { at: number()?, through: number()?, unfinished: number()?.unsigned_abs() };
            let checkpoint = Checkpoint::decode_ours(offset, parts.next()?)?;
            (overflow.through >= checkpoint.through).then_some(Self { offset, checkpoint, overflow: Some(overflow) })
        };
        with_overflow().unwrap_or_else(|| Self {
            offset,
            checkpoint: Checkpoint::decode(offset, metadata),
            overflow: None,
        })
    }

    /// How far the work has gone, and how many records and keys it has left unfinished.
    pub(crate) fn extent(&self) -> (i64, u64) {
        let Checkpoint { through, unfinished } = &self.checkpoint;
        self.overflow.map_or((*through, unfinished.len() as u64), |whole| (whole.through, whole.unfinished))
    }
}

impl Checkpoint {
    /// Like [`encode`](Self::encode), for one whose whole is at the offset `at` of the progress topic.
    pub(super) fn encode_with_overflow(&self, at: i64, most_bytes: usize) -> (i64, String) {
        let place = format!("{OVERFLOW_PREFIX}{at}:{}:{}:", self.through, self.unfinished.len());
        let (offset, start) = self.encode(most_bytes.saturating_sub(place.len()));
        (offset, if start.is_empty() { start } else { place + &start })
    }

    /// The offset to commit, and at most `most_bytes` of metadata. What does not fit counts as unread.
    pub(crate) fn encode(&self, most_bytes: usize) -> (i64, String) {
        let offset = self.unfinished.first().map_or(self.through, |first| first.offset);
        // No entry is shorter than four characters.
        let mut kept = self.unfinished.len().min(most_bytes / 4);
        while kept > 0 {
            let metadata = self.encode_first(kept, offset);
            if metadata.len() <= most_bytes {
                return (offset, metadata);
            }
            kept = kept * most_bytes / metadata.len();
        }
        (offset, String::new())
    }

    fn encode_first(&self, count: usize, offset: i64) -> String {
        let (kept, left_out) = self.unfinished.split_at(count);
        let through = left_out.first().map_or(self.through, |first| first.offset);
        let seconds = |time: Timestamp| time.as_millis() / 1000;
        let first_receives = kept.iter().filter_map(|entry| Some(seconds(entry.past?.first_received_at)));
        let epoch_s = first_receives.min().unwrap_or(0);
        let stored_past = |past: Past| {
            let due = past.due.map_or(0, |due| due.as_millis().div_ceil(1000).saturating_sub(epoch_s));
            (past.receives, seconds(past.first_received_at) - epoch_s, due)
        };
        let mut previous = offset;
        let mut gap_to = |offset: i64| offset.abs_diff(std::mem::replace(&mut previous, offset));
        let entries = kept
            .iter()
            .map(|entry| StoredEntry { gap: gap_to(entry.offset), key: entry.key, past: entry.past.map(stored_past) })
            .collect();
        let stored = Stored { offset, epoch_s, entries, last_gap: gap_to(through) };
        format!("{PREFIX}{}", BASE64.encode(postcard::to_allocvec(&stored).unwrap_or_default()))
    }

    /// Metadata from another tool, or from a later release, counts as none: everything from `offset` is run.
    pub(crate) fn decode(offset: i64, metadata: &str) -> Self {
        Self::decode_ours(offset, metadata).unwrap_or(Self { through: offset, unfinished: Vec::new() })
    }

    pub(super) fn decode_ours(offset: i64, metadata: &str) -> Option<Self> {
        let bytes = BASE64.decode(metadata.strip_prefix(PREFIX)?).ok()?;
        let stored = postcard::from_bytes(&bytes).ok().filter(|stored: &Stored| stored.offset == offset)?;
        let time = |seconds: u64| Timestamp::from_millis(stored.epoch_s.saturating_add(seconds).saturating_mul(1000));
        let mut offset = offset;
        let mut unfinished = Vec::with_capacity(stored.entries.len());
        for StoredEntry { gap, key, past } in &stored.entries {
            offset = offset.checked_add_unsigned(*gap)?;
            let past = past.map(|(receives, first, due)| Past {
                receives,
                first_received_at: time(first),
                due: (due > 0).then(|| time(due)),
            });
            unfinished.push(Unfinished { offset, key: *key, past });
        }
        Some(Self { through: offset.checked_add_unsigned(stored.last_gap)?, unfinished })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(entries: i64) -> Checkpoint {
        let at = |seconds: u64| Timestamp::from_millis((1_800_000_000 + seconds) * 1000);
        let entry = |n: i64| Unfinished {
            offset: 70 + n * 3,
            key: (n % 2 == 0).then(|| KeyHash::of(&n.to_be_bytes())),
            past: (n % 3 == 0).then(|| Past { receives: 4, first_received_at: at(n as u64), due: Some(at(9000)) }),
        };
        Checkpoint { through: 1_000_000, unfinished: (0..entries).map(entry).collect() }
    }

    #[test]
    fn version_1_keeps_opening() {
        let metadata = "backstop:1:jAGApKfaBgMAAYDdwfcBBACoRgMAAAMBgN3AbQD0gz0";
        assert_eq!(sample(3).encode(4096), (70, metadata.into()));
        assert_eq!(Checkpoint::decode(70, metadata), sample(3));
    }

    #[test]
    fn version_2_keeps_opening() {
        let metadata = "backstop:2:12:1000000:3:backstop:1:jAGApKfaBgMAAYDdwfcBBACoRgMAAAMBgN3AbQD0gz0";
        assert_eq!(sample(3).encode_with_overflow(12, 4096), (70, metadata.into()));
        let commit = Commit::decode(70, metadata);
        assert_eq!((commit.extent(), commit.overflow.unwrap().at, commit.checkpoint), ((1_000_000, 3), 12, sample(3)));
        assert_eq!(Commit::decode(69, metadata).extent(), (69, 0), "the group's offsets have been reset");
    }

    #[test]
    fn what_does_not_fit_is_run_again() {
        let whole = sample(5000);
        for most_bytes in [0, 20, 100, 4096] {
            let (offset, metadata) = whole.encode(most_bytes);
            let cut = Checkpoint::decode(offset, &metadata);
            assert!(metadata.len() <= most_bytes && whole.unfinished.starts_with(&cut.unfinished));
            assert_eq!(cut.through, whole.unfinished[cut.unfinished.len()].offset);
            assert!(most_bytes < 4096 || cut.unfinished.len() > 400);
        }
    }

    #[test]
    fn metadata_that_is_not_for_this_commit_skips_nothing() {
        let (_, ours) = sample(3).encode(4096);
        let later = ours.replace(":1:", ":2:");
        for (offset, metadata) in [(69, &*ours), (70, &later), (70, &ours[..20]), (70, "AgAAAX/"), (70, "")] {
            assert_eq!(Checkpoint::decode(offset, metadata), Checkpoint { through: offset, unfinished: Vec::new() });
        }
    }
}
