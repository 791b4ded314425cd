//! Stores the progress of a member's partitions with the group.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::checkpoint::{Checkpoint, USUAL_METADATA_BYTES};
use super::overflow;
use super::rebalance::Listener;
use super::shared::Shared;
use super::window::PartitionId;

/// Kafka expires a group's old commits for topics that it does not subscribe to, such as its retry topics.
const REPEAT_AFTER: Duration = Duration::from_mins(10);
/// The least time between a partition's writes to the progress topic.
const OVERFLOW_INTERVAL: Duration = Duration::from_secs(3);

/// An offset and its metadata.
type Encoded = (i64, String);

/// Whether a later commit can make up for this one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Routine,
    Leaving,
}

pub(super) struct Commits {
    latest: HashMap<PartitionId, Latest>,
    metadata_bytes: usize,
    runtime: Handle,
}

/// A partition's latest commit.
struct Latest {
    /// All that it says, with any part that is in the progress topic.
    says: Encoded,
    /// How far the partition had been read.
    through: i64,
    at: Instant,
}

/// A commit that is about to be made.
struct Planned {
    id: PartitionId,
    checkpoint: Checkpoint,
    says: Encoded,
    overflows: bool,
}

impl Commits {
    /// Call it within Tokio.
    pub(super) fn new() -> Self {
        Self { latest: HashMap::new(), metadata_bytes: USUAL_METADATA_BYTES, runtime: Handle::current() }
    }

    pub(super) fn forget(&mut self, ids: &[PartitionId]) {
        self.latest.retain(|id, _| !ids.contains(id));
    }

    /// Commits whatever has changed. It blocks.
    pub(super) fn store(
        &mut self,
        client: &BaseConsumer<Listener>,
        shared: &Shared,
        when: Occasion,
    ) -> KafkaResult<()> {
        pass_markers(client, shared);
        let checkpoints = shared.intake.lock().window.checkpoints(shared.clock.now());
        let mut planned: Vec<_> =
            checkpoints.into_iter().filter_map(|(id, checkpoint)| self.plan(id, checkpoint, when)).collect();
        if planned.is_empty() {
            return Ok(());
        }
        let commits = self.write_overflows(&mut planned, shared);
        let mut list = TopicPartitionList::new();
        for (Planned { id, .. }, (offset, metadata)) in planned.iter().zip(&commits) {
            let mut partition = list.add_partition(&shared.topics[id.topic], id.number);
            partition.set_offset(Offset::Offset(*offset))?;
            if !metadata.is_empty() {
                partition.set_metadata(metadata);
            }
        }
        match client.commit(&list, CommitMode::Sync) {
            Ok(()) => self.latest.extend(planned.into_iter().map(|Planned { id, checkpoint, says, .. }| {
                (id, Latest { says, through: checkpoint.through, at: Instant::now() })
            })),
            Err(error)
                if error.rdkafka_error_code() == Some(RDKafkaErrorCode::OffsetMetadataTooLarge)
                    && self.metadata_bytes > 0 =>
            {
                self.metadata_bytes /= 2;
                return self.store(client, shared, when);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// None if the partition's latest commit will do for now.
    fn plan(&mut self, id: PartitionId, checkpoint: Checkpoint, when: Occasion) -> Option<Planned> {
        let through = checkpoint.through;
        let latest =
            self.latest.entry(id).or_insert_with(|| Latest { says: (-1, String::new()), through, at: Instant::now() });
        let cut = checkpoint.encode(self.metadata_bytes);
        let cut_at = Checkpoint::decode(cut.0, &cut.1).through;
        // A busy partition has more records running than fit, but those are soon passed.
        let keeps_up = when == Occasion::Routine && cut_at >= latest.through;
        let overflows = cut_at < through && !keeps_up;
        if overflows && when == Occasion::Routine && latest.at.elapsed() < OVERFLOW_INTERVAL {
            return None;
        }
        let says = if overflows { checkpoint.encode(usize::MAX) } else { cut };
        (says != latest.says || latest.at.elapsed() > REPEAT_AFTER).then_some(Planned {
            id,
            checkpoint,
            says,
            overflows,
        })
    }

    /// Gives what to commit for each. One whose overflow cannot be written says only what fits.
    fn write_overflows(&self, planned: &mut [Planned], shared: &Shared) -> Vec<Encoded> {
        let start = |commit: &Planned| commit.overflows.then(|| overflow::write(shared, commit.id, &commit.says.1));
        let writes: Vec<_> = planned.iter().map(start).collect();
        let finish = |(commit, write): (&mut Planned, Option<_>)| match write.map(|write| self.runtime.block_on(write))
        {
            Some(Ok(at)) => commit.checkpoint.encode_with_overflow(at, self.metadata_bytes),
            Some(Err(problem)) => {
                tracing::warn!(event = "progress_not_stored", %problem, "a restart would run some records again");
                commit.says = commit.checkpoint.encode(self.metadata_bytes);
                commit.says.clone()
            }
            None => commit.says.clone(),
        };
        planned.iter_mut().zip(writes).map(finish).collect()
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
