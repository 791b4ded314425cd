//! Checkpoints that are too large for a commit's metadata, in the group's progress topic. Calls block.
//!
//! A record's key is `TOPIC:PARTITION`, and its value is the metadata that a commit with no limit would have.

use backstop_driver::{Error, Result};
use backstop_engine::Content;
use rdkafka::Message;

use super::checkpoint::{Checkpoint, Commit};
use super::shared::Shared;
use super::window::PartitionId;
use crate::browser::Browser;

/// Starts the write at once. The future gives the record's offset.
pub(super) fn write(shared: &Shared, id: PartitionId, whole: &str) -> impl Future<Output = Result<i64>> + use<> {
    let content = Content { key: Some(key(shared, id).into()), ..Content::new(whole) };
    let written = shared.group.producer.write(&shared.group.topics.progress, &content);
    async { written.await.map_err(|unconfirmed| unconfirmed.error) }
}

/// Reads whole checkpoints, with a client that is made when it is first needed.
#[derive(Default)]
pub(super) struct Overflows(Option<Browser>);

impl Overflows {
    /// The whole of a commit's checkpoint or, if that is gone for good, as much as the commit holds.
    pub(super) fn complete(&mut self, commit: Commit, id: PartitionId, shared: &Shared) -> Result<Checkpoint> {
        let Some(overflow) = commit.overflow else { return Ok(commit.checkpoint) };
        let problem = match self.read(overflow.at, id, shared) {
            Ok(whole) => match whole.and_then(|whole| Checkpoint::decode_ours(commit.offset, &whole)) {
                Some(whole) if (whole.through, whole.unfinished.len() as u64) == commit.extent() => return Ok(whole),
                _ => "its record is gone".into(),
            },
            Err(passing @ Error::Unavailable(_)) => return Err(passing),
            Err(lasting) => lasting.to_string(),
        };
        tracing::warn!(event = "progress_lost", partition = key(shared, id), problem, "some records will be run again");
        Ok(commit.checkpoint)
    }

    fn read(&mut self, at: i64, id: PartitionId, shared: &Shared) -> Result<Option<String>> {
        let (topic, key) = (&shared.group.topics.progress, key(shared, id));
        let browser = match &mut self.0 {
            Some(browser) => browser,
            None => self.0.insert(Browser::new(&shared.group.address)?),
        };
        if !browser.extent(topic)?.get(&0).is_some_and(|held| held.contains(&at)) {
            return Ok(None);
        }
        browser.start(topic, [(0, at..at + 1)].into())?;
        let value = browser.next(|record| {
            let is_ours = record.offset() == at && record.key() == Some(key.as_bytes());
            record.payload().filter(|_| is_ours).map(|value| String::from_utf8_lossy(value).into_owned())
        });
        Ok(value?.flatten())
    }
}

fn key(shared: &Shared, id: PartitionId) -> String {
    format!("{}:{}", shared.topics[id.topic], id.number)
}
