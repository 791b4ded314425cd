//! Pauses and resumes mappings, and keeps a record of who paused each in tags.

mod record;
mod tags;

pub use self::record::{Pause, PauseRecord, Watch};
use self::tags::Tags;
use crate::{Mapping, Mappings, Sqs};
use backstop_aws::Aws;
use backstop_driver::Result;

const PAUSE_TAG: &str = "backstop:pause";
const WATCH_TAG: &str = "backstop:watch";

/// The switch on every instance of a function at once.
#[derive(Debug)]
pub struct MappingControl {
    /// The mappings.
    pub mappings: Mappings,
    sqs: Sqs,
}

impl MappingControl {
    /// Makes no client and no call until it is used.
    pub fn new(aws: Aws) -> Self {
        Self { mappings: Mappings::new(aws.clone()), sqs: Sqs::new(aws) }
    }

    /// What is recorded about `mapping`. Where its queue and it disagree, the later word counts.
    pub async fn record_of(&self, mapping: &Mapping) -> Result<PauseRecord> {
        let tags = self.tags(mapping).read().await?;
        let values = |key| tags.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str());
        Ok(PauseRecord {
            last_pause: values(PAUSE_TAG).filter_map(Pause::decode).max_by_key(|pause| pause.at()),
            watch: values(WATCH_TAG).filter_map(Watch::decode).max_by_key(|watch| watch.seen_at).unwrap_or_default(),
        })
    }

    /// Who paused `mapping`, if it is paused.
    pub async fn pause_of(&self, mapping: &Mapping) -> Result<Option<Pause>> {
        if !mapping.is_paused() {
            return Ok(None);
        }
        Ok(self.record_of(mapping).await?.pause_of(mapping))
    }

    /// Stops `mapping` from polling.
    pub async fn pause(&self, mapping: &Mapping, pause: Pause) -> Result<()> {
        // The tag goes first: a pause without one is never resumed.
        self.tags(mapping).write_to_both(PAUSE_TAG, &pause.encode()).await?;
        if mapping.is_paused() { Ok(()) } else { self.mappings.set_enabled(&mapping.uuid, false).await }
    }

    /// Lets `mapping` poll again.
    pub async fn resume(&self, mapping: &Mapping) -> Result<()> {
        self.mappings.set_enabled(&mapping.uuid, true).await?;
        self.tags(mapping).remove(PAUSE_TAG).await
    }

    /// Records a visit by the schedule.
    pub async fn set_watch(&self, mapping: &Mapping, watch: Watch) -> Result<()> {
        self.tags(mapping).write(WATCH_TAG, &watch.encode()).await
    }

    fn tags<'a>(&'a self, mapping: &'a Mapping) -> Tags<'a> {
        Tags { mappings: &self.mappings, sqs: &self.sqs, mapping }
    }
}
