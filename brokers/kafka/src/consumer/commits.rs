//! Stores the progress of a member's partitions with the group.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::checkpoint::USUAL_METADATA_BYTES;
use super::rebalance::Listener;
use super::shared::Shared;
use super::window::PartitionId;

/// Kafka expires a group's old commits for topics that it does not subscribe to, such as its retry topics.
const REPEAT_AFTER: Duration = Duration::from_mins(10);

pub(super) struct Commits {
    /// The offset and metadata that the group has, and since when.
    stored: HashMap<PartitionId, ((i64, String), Instant)>,
    metadata_bytes: usize,
}

impl Commits {
    pub(super) fn new() -> Self {
        Self { stored: HashMap::new(), metadata_bytes: USUAL_METADATA_BYTES }
    }

    pub(super) fn forget(&mut self, ids: &[PartitionId]) {
        self.stored.retain(|id, _| !ids.contains(id));
    }

    /// Commits whatever has changed. It blocks.
    pub(super) fn store(&mut self, client: &BaseConsumer<Listener>, shared: &Shared) -> KafkaResult<()> {
        pass_markers(client, shared);
        let checkpoints = shared.intake.lock().window.checkpoints(shared.clock.now());
        let mut changed: Vec<_> =
            checkpoints.iter().map(|(id, checkpoint)| (*id, checkpoint.encode(self.metadata_bytes))).collect();
        changed.retain(|(id, commit)| {
            self.stored.get(id).is_none_or(|(stored, at)| stored != commit || at.elapsed() > REPEAT_AFTER)
        });
        if changed.is_empty() {
            return Ok(());
        }
        let mut list = TopicPartitionList::new();
        for (id, (offset, metadata)) in &changed {
            let mut partition = list.add_partition(&shared.topics[id.topic], id.number);
            partition.set_offset(Offset::Offset(*offset))?;
            if !metadata.is_empty() {
                partition.set_metadata(metadata);
            }
        }
        match client.commit(&list, CommitMode::Sync) {
            Ok(()) => self.stored.extend(changed.into_iter().map(|(id, commit)| (id, (commit, Instant::now())))),
            Err(error)
                if error.rdkafka_error_code() == Some(RDKafkaErrorCode::OffsetMetadataTooLarge)
                    && self.metadata_bytes > 0 =>
            {
                self.metadata_bytes /= 2;
                return self.store(client, shared);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// A transaction ends with a marker, which takes an offset and is never read. Unless the commit passes
/// it, the group always seems to lag.
fn pass_markers(client: &BaseConsumer<Listener>, shared: &Shared) {
    // With the lock held, every record that the client has given out is in the window.
    let intake = &mut *shared.intake.lock();
    let Ok(positions) = client.position() else { return };
    for tap in intake.taps.iter().filter(|tap| tap.is_at_end) {
        let position = positions.find_partition(&shared.topics[tap.id.topic], tap.id.number);
        if let Some(Offset::Offset(offset)) = position.map(|position| position.offset())
            && let Some(progress) = intake.window.progress(tap.id)
        {
            progress.lead_reaches(offset);
        }
    }
}
