//! The second reader, which goes back for records that were left in the log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use backstop_driver::Result;
use parking_lot::MutexGuard;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::progress::Progress;
use super::rebalance::Listener;
use super::shared::Shared;
use super::tap::Tap;
use super::window::{PartitionId, Reader};
use crate::error::{bad_settings, failed};
use crate::inspect::REQUEST_LIMIT;
use crate::settings;

/// How many records it reads while it has the window locked.
const STRIDE: usize = 1000;

/// It has a client of its own, which is made when first needed and never joins the group.
#[derive(Default)]
pub(super) struct Trail {
    sweeps: BTreeMap<PartitionId, Tap>,
    client: Option<Arc<BaseConsumer<Listener>>>,
}

impl Trail {
    /// Starts a sweep of each partition that needs one.
    pub(super) fn start_sweeps(&mut self, shared: &Shared) -> Result<()> {
        let idle: Vec<_> =
            shared.intake.lock().window.partitions().filter(|id| !self.sweeps.contains_key(id)).collect();
        for id in idle {
            let from = shared.intake.lock().window.progress(id).and_then(|progress| progress.start_sweep());
            if let Some(from) = from {
                self.start(id, from, shared)?;
            }
        }
        self.sweeps.values().for_each(Tap::look_again);
        // Tokens are renewed, and lost connections reported, through polls.
        while self.client.as_ref().is_some_and(|client| client.poll(Duration::ZERO).is_some()) {}
        Ok(())
    }

    /// Takes each sweep one stride further. Returns whether any read a record.
    pub(super) fn advance(&mut self, shared: &Shared) -> bool {
        let Some(client) = &self.client else { return false };
        let (mut has_read, mut ended) = (false, Vec::new());
        for (id, tap) in &mut self.sweeps {
            let mut intake = shared.intake.lock();
            match tap.read(STRIDE, &mut intake.window, shared.clock.now()) {
                Ok(count) => has_read |= count > 0,
                Err(trouble) => intake.trouble = Some(trouble),
            }
            let goes_on = intake.window.progress(*id).is_some_and(Progress::review_sweep);
            // A receive that waits for the window gets it before the next stride does.
            MutexGuard::unlock_fair(intake);
            if goes_on && tap.is_at_end {
                pass_what_is_gone(client, *id, shared);
            }
            ended.extend((!goes_on || tap.is_at_end).then_some(*id));
        }
        if has_read {
            shared.changed.notify_one();
        }
        self.stop(&ended, shared);
        has_read
    }

    pub(super) fn stop(&mut self, ids: &[PartitionId], shared: &Shared) {
        let Some(client) = &self.client else { return };
        for id in ids.iter().filter(|id| self.sweeps.remove(id).is_some()) {
            let mut partition = TopicPartitionList::new();
            partition.add_partition(&shared.topics[id.topic], id.number);
            client.incremental_unassign(&partition).ok();
        }
    }

    fn start(&mut self, id: PartitionId, from: i64, shared: &Shared) -> Result<()> {
        let client = match &self.client {
            Some(client) => client,
            None => self.client.insert(connect(shared)?),
        };
        let member = thread::current();
        let tap = shared.open_tap(client, Reader::Trail, id, move || member.unpark())?;
        let (topic, mut partition) = (&shared.topics[id.topic], TopicPartitionList::new());
        partition
            .add_partition_offset(topic, id.number, Offset::Offset(from))
            .and_then(|()| client.incremental_assign(&partition))
            .map_err(|error| failed(&format!("go back in {topic}"), &error))?;
        self.sweeps.insert(id, tap);
        Ok(())
    }
}

/// The trail has met the end of the log, and is still short of what it wants. That end proves nothing, since a
/// new leader may show less than the old one did. Only markers and what retention has deleted are passed.
fn pass_what_is_gone(client: &BaseConsumer<Listener>, id: PartitionId, shared: &Shared) {
    let topic = &shared.topics[id.topic];
    let position = client.position().ok().and_then(|all| all.find_partition(topic, id.number)?.offset().to_raw());
    let log_start = client.fetch_watermarks(topic, id.number, REQUEST_LIMIT).ok().map(|(start, _)| start);
    if let Some((progress, offset)) = shared.intake.lock().window.progress(id).zip(position.max(log_start)) {
        progress.trail_reaches(offset);
        progress.review_sweep();
    }
}

fn connect(shared: &Shared) -> Result<Arc<BaseConsumer<Listener>>> {
    let address = &shared.group.address;
    let config = settings::for_reading(address, &shared.group.name);
    config.create_with_context(Listener::new(address.login())).map(Arc::new).map_err(bad_settings)
}
