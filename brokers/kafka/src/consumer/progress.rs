//! How far one partition has been read, and which of the records that were read are not in memory.
//!
//! Two readers go through a partition. The *lead* reads each record once. It passes over the records of a
//! key that is *owed*: one whose earlier records were left in the log, to save memory or by a restart.
//! When such a key can go on, the *trail* sweeps that part of the log again and loads them.

use std::collections::{BTreeMap, HashMap};

use super::checkpoint::{Checkpoint, KeyHash, Past, Unfinished};

/// The most records of one key that a sweep loads.
const MOST_LOADED: u32 = 1000;
/// Rather than read this many records that it has no use for, the trail starts another sweep further on.
const LONGEST_IDLE_STRETCH: i64 = 20_000;

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// The lead's next offset. None until a partition with no commit gives its first record.
    next: Option<i64>,
    owed_keys: HashMap<KeyHash, Debt>,
    /// Records that keep no order.
    owed_records: BTreeMap<i64, Option<Past>>,
    /// The trail's next offset, during a sweep.
    trail: Option<i64>,
}

/// A key's records from `from` to `last` are unfinished, and not in memory.
#[derive(Debug)]
struct Debt {
    from: i64,
    last: i64,
    /// That of the record at `from`.
    past: Option<Past>,
    /// How many of the key's earlier records are in memory.
    held: u32,
    in_sweep: bool,
}

/// What to do with a record that a reader has come to.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Load(Option<Past>),
    Skip,
}

impl Progress {
    pub(super) fn from_checkpoint(checkpoint: Checkpoint) -> Self {
        let mut progress = Self { next: Some(checkpoint.through), ..Self::default() };
        checkpoint.unfinished.into_iter().for_each(|unfinished| progress.owe(unfinished));
        progress
    }

    /// `held` is what the partition has in memory.
    pub(super) fn checkpoint(&self, held: Vec<Unfinished>) -> Option<Checkpoint> {
        let through = self.next?;
        let keys =
            self.owed_keys.iter().map(|(key, debt)| Unfinished { offset: debt.from, key: Some(*key), past: debt.past });
        let records = self.owed_records.iter().map(|(&offset, &past)| Unfinished { offset, key: None, past });
        let mut unfinished: Vec<_> = held.into_iter().chain(keys).chain(records).collect();
        unfinished.sort_unstable_by_key(|entry| entry.offset);
        let mut seen = std::collections::HashSet::new();
        unfinished.retain(|entry| entry.offset < through && entry.key.is_none_or(|key| seen.insert(key)));
        Some(Checkpoint { through, unfinished })
    }

    /// Leaves a record in the log, and with it all later ones of its key. The caller drops them from memory.
    pub(super) fn owe(&mut self, Unfinished { offset, key, past }: Unfinished) {
        let Some(key) = key else {
            self.owed_records.insert(offset, past);
            return;
        };
        if self.owed_keys.get(&key).is_none_or(|debt| offset < debt.from) {
            let last = self.next.map_or(offset, |next| next - 1);
            self.owed_keys.insert(key, Debt { from: offset, last, past, held: 0, in_sweep: false });
        }
    }

    /// Whether this record is to be read again, and so has no place in memory.
    pub(super) fn owes(&self, offset: i64, key: Option<KeyHash>) -> bool {
        match key {
            Some(key) => self.owed_keys.get(&key).is_some_and(|debt| offset >= debt.from),
            None => self.owed_records.contains_key(&offset),
        }
    }

    /// Starts the count of each owed key's records in memory afresh.
    pub(super) fn forget_held(&mut self) {
        self.owed_keys.values_mut().for_each(|debt| debt.held = 0);
    }

    /// Counts a record of `key` into memory, or out of it.
    pub(super) fn count_held(&mut self, key: Option<KeyHash>, change: i32) {
        if let Some(debt) = self.debt(key) {
            debt.held = debt.held.saturating_add_signed(change);
        }
    }

    pub(super) fn lead_reads(&mut self, offset: i64, key: Option<KeyHash>) -> Reading {
        if self.next.is_some_and(|next| offset < next) {
            self.rewind_to(offset);
        }
        self.next = Some(offset + 1);
        let Some(debt) = self.debt(key) else { return Reading::Load(None) };
        debt.last = offset;
        Reading::Skip
    }

    /// Moves the lead past offsets that hold no records, such as the markers of transactions.
    pub(super) fn lead_reaches(&mut self, offset: i64) {
        self.next = self.next.max(Some(offset));
    }

    /// Starts a sweep if anything that is owed can go on, and says from which offset.
    pub(super) fn start_sweep(&mut self) -> Option<i64> {
        self.owed_keys.values_mut().for_each(|debt| debt.in_sweep = debt.held == 0);
        self.trail = self.first_wanted();
        self.trail
    }

    pub(super) fn trail_reads(&mut self, offset: i64, key: Option<KeyHash>) -> Reading {
        self.trail_reaches(offset + 1);
        // What the lead has yet to read is the lead's.
        if self.trail.is_none_or(|at| offset >= at) {
            return Reading::Skip;
        }
        if let Some(past) = self.owed_records.remove(&offset) {
            return Reading::Load(past);
        }
        let Some(debt) = self.debt(key).filter(|debt| debt.in_sweep && offset >= debt.from) else {
            return Reading::Skip;
        };
        let past = debt.past.take().filter(|_| offset == debt.from);
        debt.from = offset + 1;
        // The rest of a key that is waiting for a retry would only take up memory.
        debt.in_sweep = debt.held + 1 < MOST_LOADED && past.is_none_or(|past| past.due.is_none());
        Reading::Load(past)
    }

    /// Moves the trail past offsets that hold no records.
    pub(super) fn trail_reaches(&mut self, offset: i64) {
        self.trail = self.trail.zip(self.next).map(|(at, next)| at.max(offset).min(next));
    }

    /// Settles what the trail has passed. Returns whether the sweep goes on.
    pub(super) fn review_sweep(&mut self) -> bool {
        let (Some(at), Some(next)) = (self.trail, self.next) else { return false };
        self.owed_records = self.owed_records.split_off(&at);
        self.owed_keys.retain(|_, debt| {
            if debt.in_sweep && debt.from < at {
                (debt.from, debt.past) = (at, None);
            }
            debt.in_sweep |= debt.held == 0 && debt.from >= at;
            debt.from <= debt.last
        });
        if at >= next || self.first_wanted().is_none_or(|wanted| wanted > at + LONGEST_IDLE_STRETCH) {
            self.trail = None;
        }
        self.trail.is_some()
    }

    fn first_wanted(&self) -> Option<i64> {
        let keys = self.owed_keys.values().filter(|debt| debt.in_sweep).map(|debt| debt.from);
        keys.chain(self.owed_records.keys().next().copied()).min()
    }

    fn debt(&mut self, key: Option<KeyHash>) -> Option<&mut Debt> {
        self.owed_keys.get_mut(&key?)
    }

    /// The log has been cut short or made anew, and the lead will read all that it holds from `offset`.
    fn rewind_to(&mut self, offset: i64) {
        self.trail = None;
        self.owed_records.split_off(&offset);
        self.owed_keys.retain(|_, debt| {
            debt.last = debt.last.min(offset - 1);
            debt.from < offset
        });
    }
}
