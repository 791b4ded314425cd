//! Makes a group's own topics, or says exactly what to make. It never alters a topic that exists.

use std::time::Duration;

use backstop_driver::{Error, Result};
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use tokio::time::{Instant, sleep};

use crate::error::{blocking, failed};
use crate::inspect::{REQUEST_LIMIT, Shape, TopicSettings, admin, drop_later};
use crate::producer::Producer;
use crate::{Address, Topics};

/// Retries and dead letters are a small part of the traffic, and partitions are not free.
const MOST_PARTITIONS: i32 = 4;
const LEAST_RETENTION: Duration = Duration::from_hours(14 * 24);
/// Room for a record that its producer compressed well. Hosted clusters allow this much.
const LEAST_RECORD_BYTES: usize = 8_000_000;
const ROOM_FOR_CONTEXT: usize = 64 * 1024;
const UNLIMITED: &str = "-1";

/// A topic as Backstop would make it.
#[derive(Debug)]
pub(crate) struct Wanted {
    pub(crate) name: String,
    shape: Shape,
    settings: Vec<(&'static str, String)>,
}

impl Wanted {
    /// All of a group's topics, to suit a source with this shape and these settings.
    pub(crate) fn for_group(topics: &Topics, source: Shape, settings: &TopicSettings) -> Vec<Self> {
        let record_bytes = (settings.record_bytes() + ROOM_FOR_CONTEXT).clamp(LEAST_RECORD_BYTES, i32::MAX as usize);
        let retention = i64::try_from(settings.retention().max(LEAST_RETENTION).as_millis())
            .map_or(UNLIMITED.into(), |millis| millis.to_string());
        let log = |name: &String, partitions, retention: &str| Self {
            name: name.clone(),
            shape: Shape { partitions, ..source },
            settings: vec![
                ("cleanup.policy", "delete".into()),
                ("retention.ms", retention.into()),
                ("retention.bytes", UNLIMITED.into()),
                ("max.message.bytes", record_bytes.to_string()),
            ],
        };
        let compacted = |name: &String, segment: (&'static str, &str), lag: &str| Self {
            name: name.clone(),
            shape: Shape { partitions: 1, ..source },
            settings: vec![
                ("cleanup.policy", "compact".into()),
                ("min.compaction.lag.ms", lag.into()),
                (segment.0, segment.1.into()),
            ],
        };
        let state = compacted(&topics.state, ("segment.ms", "86400000"), "3600000");
        // Only closed segments are compacted, so they are kept small.
        let progress = compacted(&topics.progress, ("segment.bytes", "52428800"), "600000");
        let few = source.partitions.min(MOST_PARTITIONS);
        // With the source's partitions, a replayed record goes to the worker that has its key.
        let mut wanted = vec![
            log(&topics.dead_letters, few, UNLIMITED),
            log(&topics.replay, source.partitions, &retention),
            state,
            progress,
        ];
        wanted.extend(topics.retries.iter().map(|name| log(name, few, &retention)));
        wanted
    }

    /// The command that makes it.
    pub(crate) fn command(&self, servers: &str) -> String {
        let Self { name, shape: Shape { partitions, replicas }, settings } = self;
        let settings: String = settings.iter().map(|(name, value)| format!(" --config {name}={value}")).collect();
        format!(
            "kafka-topics.sh --bootstrap-server {servers} --create --topic {name} \
             --partitions {partitions} --replication-factor {replicas}{settings}"
        )
    }

    fn new_topic(&self) -> NewTopic<'_> {
        let topic = NewTopic::new(&self.name, self.shape.partitions, TopicReplication::Fixed(self.shape.replicas));
        self.settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value))
    }
}

/// Makes those of the group's topics that are missing.
pub(crate) async fn make_missing(address: &Address, topics: &Topics, producer: &Producer) -> Result<()> {
    let (client, source) = (producer.client(), topics.source.clone());
    let shape = blocking(move || Shape::of_existing(&source, client.client())).await?;
    let settings = TopicSettings::of(&topics.source, address).await?;
    let mut missing = still_missing(Wanted::for_group(topics, shape, &settings), producer).await?;
    if missing.is_empty() {
        return Ok(());
    }
    create(&missing, address).await?;
    // Brokers hear of a new topic a moment after the controller has made it.
    let give_up = Instant::now() + REQUEST_LIMIT;
    loop {
        missing = still_missing(missing, producer).await?;
        match missing.first() {
            None => return Ok(()),
            Some(_) if Instant::now() < give_up => sleep(Duration::from_millis(50)).await,
            Some(late) => return Err(Error::Unavailable(format!("the new topic {} is not ready yet", late.name))),
        }
    }
}

/// A topic that the user may not see counts as missing, so that the error says what it should be.
async fn still_missing(wanted: Vec<Wanted>, producer: &Producer) -> Result<Vec<Wanted>> {
    let client = producer.client();
    blocking(move || {
        let missing = |topic: Wanted| match Shape::of(&topic.name, client.client()) {
            Ok(Some(_)) => None,
            Ok(None) | Err(Error::Denied(_)) => Some(Ok(topic)),
            Err(error) => Some(Err(error)),
        };
        wanted.into_iter().filter_map(missing).collect()
    })
    .await
}

async fn create(missing: &[Wanted], address: &Address) -> Result<()> {
    let admin = admin(address).await?;
    let new_topics: Vec<_> = missing.iter().map(Wanted::new_topic).collect();
    let options = AdminOptions::new().request_timeout(Some(REQUEST_LIMIT * 2)).operation_timeout(Some(REQUEST_LIMIT));
    let created = admin.create_topics(&new_topics, &options).await;
    drop_later(admin);
    let mut refusals = Vec::new();
    for result in created.map_err(|error| failed("make the group's topics", &error))? {
        match result {
            Ok(topic) => tracing::info!(event = "topic_made", topic),
            // Another worker has made it, or the controller is still at it.
            Err((_, RDKafkaErrorCode::TopicAlreadyExists | RDKafkaErrorCode::RequestTimedOut)) => {}
            Err(refusal) => refusals.push(refusal),
        }
    }
    let Some((_, reason)) = refusals.first() else { return Ok(()) };
    let refused = missing.iter().filter(|topic| refusals.iter().any(|(name, _)| *name == topic.name));
    let commands: Vec<_> = refused.map(|topic| topic.command(&address.servers)).collect();
    Err(Error::Invalid(format!(
        "Backstop cannot make the group's topics: {reason}. Have them made, and let this user read and write them:\n{}",
        commands.join("\n")
    )))
}
