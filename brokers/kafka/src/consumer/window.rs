//! The records that a consumer has in memory, and the progress of each of its partitions. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use backstop_driver::{Backlog, Hide, Receive, Result, Standing};
use backstop_engine::{Delivery, Timestamp};

use super::checkpoint::{Checkpoint, KeyHash, Past, Unfinished};
use super::progress::{Progress, Reading};

/// A key whose first record has been with its handler this long is taken to be stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);
/// What the lead may fill.
pub(super) const USUAL_ROOM: Size = Size { records: 20_000, bytes: 32 << 20 };
/// Each retry topic may fill this share of the room with copies that are not due.
const RETRY_SHARE: usize = 10;
/// The trail may go over the room by this share, so that the lead cannot shut it out.
const TRAIL_SHARE: usize = 4;

/// A partition of one of the [consumed](crate::Topics::consumed) topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PartitionId {
    /// The topic's place in that list.
    pub(super) topic: usize,
    pub(super) number: i32,
}

impl PartitionId {
    pub(super) const SOURCE_TOPIC: usize = 0;
    const FIRST_RETRY_TOPIC: usize = 2;

    pub(super) fn holds_retries(self) -> bool {
        self.topic >= Self::FIRST_RETRY_TOPIC
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub(super) records: usize,
    pub(super) bytes: usize,
}

impl Size {
    fn is_under(self, scale: impl Fn(usize) -> usize, room: Self) -> bool {
        self.records < scale(room.records) && self.bytes < scale(room.bytes)
    }
}

/// Which reader has come to a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reader {
    Lead,
    Trail,
}

/// A record that a reader has come to.
pub(super) struct Found<'a, F> {
    pub(super) offset: i64,
    pub(super) key: Option<&'a [u8]>,
    /// Gives its delivery and, for a copy, when it is due. Records that are skipped pay for no copying.
    pub(super) load: F,
}

/// Where a record in memory came from.
#[derive(Clone, Copy, Debug)]
struct Place {
    partition: PartitionId,
    offset: i64,
    /// Only if it keeps its key's order.
    key: Option<KeyHash>,
}

#[derive(Debug)]
struct Partition {
    progress: Progress,
    /// When the lead's latest record is due.
    latest_due: Timestamp,
}

#[derive(Debug)]
pub(super) struct Window {
    backlog: Backlog<Place>,
    partitions: BTreeMap<PartitionId, Partition>,
    /// What each retry topic has in memory.
    retries: HashMap<usize, Size>,
    keeps_order: bool,
    room: Size,
}

impl Window {
    pub(super) fn new(keeps_order: bool, room: Size) -> Self {
        Self { backlog: Backlog::default(), partitions: BTreeMap::new(), retries: HashMap::new(), keeps_order, room }
    }

    /// Takes on a partition, from its last commit if it has one.
    pub(super) fn assign(&mut self, id: PartitionId, checkpoint: Option<Checkpoint>) {
        let progress = checkpoint.map(Progress::from_checkpoint).unwrap_or_default();
        self.partitions.insert(id, Partition { progress, latest_due: Timestamp::default() });
    }

    /// Forgets partitions, which voids the receipts of their records.
    pub(super) fn revoke(&mut self, ids: &[PartitionId]) {
        self.partitions.retain(|id, _| !ids.contains(id));
        self.drop_owed();
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.partitions.keys().copied()
    }

    pub(super) fn progress(&mut self, id: PartitionId) -> Option<&mut Progress> {
        Some(&mut self.partitions.get_mut(&id)?.progress)
    }

    pub(super) fn is_full(&self) -> bool {
        !self.size().is_under(|room| room, self.room)
    }

    /// Whether `reader` may read another record of this partition.
    pub(super) fn has_room(&self, reader: Reader, id: PartitionId, now: Timestamp) -> bool {
        if reader == Reader::Trail {
            return self.size().is_under(|room| room + room / TRAIL_SHARE, self.room);
        }
        let is_due = || self.partitions.get(&id).is_some_and(|partition| partition.latest_due <= now);
        let tier_has_room =
            || self.retries.get(&id.topic).is_none_or(|held| held.is_under(|room| room / RETRY_SHARE, self.room));
        !self.is_full() && (!id.holds_retries() || is_due() || tier_has_room())
    }

    pub(super) fn read(
        &mut self,
        reader: Reader,
        id: PartitionId,
        found: Found<'_, impl FnOnce() -> (Delivery, Option<Timestamp>)>,
        now: Timestamp,
    ) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let key = found.key.map(KeyHash::of);
        let reading = match reader {
            Reader::Lead => partition.progress.lead_reads(found.offset, key),
            Reader::Trail => partition.progress.trail_reads(found.offset, key),
        };
        let Reading::Load(past) = reading else { return };
        let (mut delivery, due) = (found.load)();
        if let Some(past) = past {
            delivery.receive_count = past.receives.saturating_add(1);
            delivery.first_received_at = past.first_received_at;
        }
        let due = past.and_then(|past| past.due).or(due).unwrap_or(now);
        if reader == Reader::Lead {
            partition.latest_due = due;
        }
        if id.holds_retries() {
            let held = self.retries.entry(id.topic).or_default();
            *held = Size { records: held.records + 1, bytes: held.bytes + delivery.content.size() };
        }
        let key = key.filter(|_| self.keeps_order && !id.holds_retries());
        partition.progress.count_held(key, 1);
        self.backlog.push(delivery, Place { partition: id, offset: found.offset, key }, key.is_some(), due);
    }

    pub(super) fn take(&mut self, how: Receive, now: Timestamp) -> Vec<Delivery> {
        self.backlog.take(how, now)
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.backlog.next_due()
    }

    pub(super) fn renew(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        self.backlog.hide(change, now)
    }

    pub(super) fn put_back(&mut self, change: &Hide, now: Timestamp) -> Result<()> {
        self.backlog.put_back(change, now)
    }

    pub(super) fn finish(&mut self, receipt: &str) -> Result<()> {
        let (delivery, place) = self.backlog.remove(receipt)?;
        self.count_out(&delivery, place);
        Ok(())
    }

    /// Makes room by leaving in the log whatever waits behind the first record of a stuck key.
    pub(super) fn shed_stuck_keys(&mut self, now: Timestamp) {
        let is_stuck = |held: &Standing<'_, Place>| match held.is_out {
            true => now.since(held.delivery.first_received_at) >= STUCK_AFTER,
            false => held.receives > 0,
        };
        let mut stuck_from = HashMap::new();
        for held in self.backlog.iter().filter(|held| held.tag.key.is_some() && is_stuck(held)) {
            let from = stuck_from.entry((held.tag.partition, held.tag.key)).or_insert(held.tag.offset);
            *from = held.tag.offset.min(*from);
        }
        if !stuck_from.is_empty() {
            self.shed(
                |place| stuck_from.get(&(place.partition, place.key)).is_some_and(|from| place.offset > *from),
                now,
            );
        }
    }

    /// Gives out no more of these partitions. Returns whether handlers still have any of their records.
    pub(super) fn wind_down(&mut self, ids: &[PartitionId], now: Timestamp) -> bool {
        self.shed(|place| ids.contains(&place.partition), now);
        self.backlog.iter().any(|held| ids.contains(&held.tag.partition))
    }

    /// What to commit for each partition that has a position.
    pub(super) fn checkpoints(&self, now: Timestamp) -> Vec<(PartitionId, Checkpoint)> {
        let mut held_of = BTreeMap::<_, Vec<_>>::new();
        for held in self.backlog.iter() {
            held_of.entry(held.tag.partition).or_default().push(unfinished(&held, now));
        }
        let checkpoint = |(id, partition): (&PartitionId, &Partition)| {
            Some((*id, partition.progress.checkpoint(held_of.remove(id).unwrap_or_default())?))
        };
        self.partitions.iter().filter_map(checkpoint).collect()
    }

    pub(super) fn size(&self) -> Size {
        Size { records: self.backlog.len(), bytes: self.backlog.bytes() }
    }

    /// Leaves in the log the records that `is_shed` picks, unless a handler has them.
    fn shed(&mut self, is_shed: impl Fn(&Place) -> bool, now: Timestamp) {
        let mut any = false;
        for held in self.backlog.iter().filter(|held| !held.is_out && is_shed(held.tag)) {
            if let Some(partition) = self.partitions.get_mut(&held.tag.partition) {
                partition.progress.owe(unfinished(&held, now));
                any = true;
            }
        }
        if any {
            self.drop_owed();
        }
    }

    /// Drops the records that will be read again, here or by their partition's next owner.
    fn drop_owed(&mut self) {
        let partitions = &self.partitions;
        let is_owed = |_: &Delivery, place: &Place| {
            partitions.get(&place.partition).is_none_or(|partition| partition.progress.owes(place.offset, place.key))
        };
        for (delivery, place) in self.backlog.drop_where(is_owed) {
            self.count_out(&delivery, place);
        }
        self.partitions.values_mut().for_each(|partition| partition.progress.forget_held());
        for held in self.backlog.iter() {
            if let Some(partition) = self.partitions.get_mut(&held.tag.partition) {
                partition.progress.count_held(held.tag.key, 1);
            }
        }
    }

    fn count_out(&mut self, delivery: &Delivery, place: Place) {
        if place.partition.holds_retries()
            && let Some(held) = self.retries.get_mut(&place.partition.topic)
        {
            *held = Size { records: held.records - 1, bytes: held.bytes - delivery.content.size() };
        }
        if let Some(progress) = self.progress(place.partition) {
            progress.count_held(place.key, -1);
        }
    }
}

fn unfinished(held: &Standing<'_, Place>, now: Timestamp) -> Unfinished {
    let past = Past {
        receives: held.receives,
        first_received_at: held.delivery.first_received_at,
        due: Some(held.due).filter(|due| !held.is_out && *due > now),
    };
    Unfinished { offset: held.tag.offset, key: held.tag.key, past: Some(past).filter(|_| held.receives > 0) }
}
