//! How much of its topics a group has yet to finish, by its commits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use backstop_driver::Result;
use backstop_engine::Depth;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::consumer::Commit;
use crate::error::{bad_settings, blocking, failed};
use crate::inspect::{REQUEST_LIMIT, Shape, drop_later};
use crate::settings::{self, NO_GROUP};
use crate::{Address, Login};

/// For each of `topics` that exists: as `visible`, the records that no worker has reached, and as `hidden`,
/// the records and keys that a worker has left unfinished. With no group, every record is visible.
pub(crate) async fn of(
    address: &Address,
    topics: Vec<String>,
    group: Option<String>,
) -> Result<BTreeMap<String, Depth>> {
    let address = address.clone();
    blocking(move || {
        let config = settings::for_reading(&address, group.as_deref().unwrap_or(NO_GROUP));
        let client: BaseConsumer<Login> = config.create_with_context(address.login()).map_err(bad_settings)?;
        // A login by token starts with a poll.
        client.poll(Duration::ZERO);
        let depths = partitions(&client, &topics).and_then(|partitions| {
            once_led(|| depths(&client, &partitions, group.is_some()))
                .map_err(|error| failed("read the offsets", &error))
        });
        drop_later(client);
        depths
    })
    .await
}

/// A partition has no leader for a moment when it is new, or its broker restarts.
pub(crate) fn once_led<T>(ask: impl Fn() -> KafkaResult<T>) -> KafkaResult<T> {
    let began = Instant::now();
    loop {
        let answer = ask();
        let code = answer.as_ref().err().and_then(KafkaError::rdkafka_error_code);
        let is_leaderless = matches!(code, Some(Code::NotLeaderForPartition | Code::LeaderNotAvailable));
        if !is_leaderless || began.elapsed() > 6 * REQUEST_LIMIT {
            return answer;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn partitions(client: &BaseConsumer<Login>, topics: &[String]) -> Result<TopicPartitionList> {
    let mut partitions = TopicPartitionList::new();
    for topic in topics {
        if let Some(shape) = Shape::of(topic, client.client())? {
            partitions.add_partition_range(topic, 0, shape.partitions - 1);
        }
    }
    Ok(partitions)
}

fn depths(
    client: &BaseConsumer<Login>,
    partitions: &TopicPartitionList,
    has_group: bool,
) -> KafkaResult<BTreeMap<String, Depth>> {
    let mut depths = BTreeMap::<String, Depth>::new();
    if partitions.count() == 0 {
        return Ok(depths);
    }
    let commits = match has_group {
        true => client.committed_offsets(partitions.clone(), REQUEST_LIMIT)?,
        false => partitions.clone(),
    };
    let bounds = |bound| {
        let mut asked = partitions.clone();
        asked.set_all_offsets(bound)?;
        client.offsets_for_times(asked, REQUEST_LIMIT)
    };
    let (starts, ends) = (bounds(Offset::Beginning)?, bounds(Offset::End)?);
    for commit in commits.elements() {
        let bound = |bounds: &TopicPartitionList| match bounds.find_partition(commit.topic(), commit.partition()) {
            Some(bound) => bound.error().map(|()| bound.offset().to_raw().unwrap_or_default().max(0)),
            None => Ok(0),
        };
        let (start, end) = (bound(&starts)?, bound(&ends)?);
        let (through, unfinished) = Commit::of(&commit).map_or((0, 0), |commit| commit.extent());
        let depth = depths.entry(commit.topic().into()).or_default();
        depth.visible += u64::try_from(end - through.max(start)).unwrap_or(0);
        depth.hidden += unfinished;
    }
    Ok(depths)
}
