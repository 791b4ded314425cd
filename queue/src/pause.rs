//! Pauses and resumes mappings, and keeps a record of who paused each in a tag on its queue.

use std::time::Duration;

use backstop_engine::Timestamp;

use crate::{Aws, Error, Mapping, Mappings, Result, Sqs};

const PAUSE_TAG: &str = "pause";
const WATCH_TAG: &str = "watch";

/// Lambda takes a while to disable a mapping, and dates the change when it is done.
const SETTLING_TIME: Duration = Duration::from_mins(2);

/// Who paused a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The breaker did, and a probe may resume it.
    Automatic {
        /// When.
        at: Timestamp,
        /// When the oldest message that was seen waiting had been sent.
        oldest: Timestamp,
    },
    /// A person did, with or without Backstop. Only a person resumes it.
    Manual {
        /// When.
        at: Timestamp,
    },
}

impl Pause {
    /// The value of the tag. This is a stored format.
    fn encode(self) -> String {
        match self {
            Self::Automatic { at, oldest } => format!("v1 automatic {} {}", at.as_millis(), oldest.as_millis()),
            Self::Manual { at } => format!("v1 manual {}", at.as_millis()),
        }
    }

    fn decode(tag: &str) -> Option<Self> {
        match tag.split(' ').collect::<Vec<_>>()[..] {
            ["v1", "automatic", at, oldest] => Some(Self::Automatic { at: time(at)?, oldest: time(oldest)? }),
            ["v1", "manual", at] => Some(Self::Manual { at: time(at)? }),
            _ => None,
        }
    }

    /// A mapping that has changed since our pause is a person's, whatever the tag says.
    fn of(changed_at: Timestamp, tag: Option<Self>) -> Self {
        match tag {
            Some(pause @ Self::Automatic { at, .. })
                if changed_at.since(at).max(at.since(changed_at)) <= SETTLING_TIME =>
            {
                pause
            }
            Some(pause @ Self::Manual { .. }) => pause,
            _ => Self::Manual { at: changed_at },
        }
    }
}

/// Proof that a schedule would resume the mapping, without which it is never paused automatically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// When the schedule last ran.
    pub seen_at: Timestamp,
    /// Until then, old messages need the mapping on, so that they are parked before they expire.
    pub no_pause_before: Timestamp,
}

impl Watch {
    /// The value of the tag. This is a stored format.
    fn encode(self) -> String {
        format!("v1 {} {}", self.seen_at.as_millis(), self.no_pause_before.as_millis())
    }

    fn decode(tag: &str) -> Option<Self> {
        let (seen_at, no_pause_before) = tag.strip_prefix("v1 ")?.split_once(' ')?;
        Some(Self { seen_at: time(seen_at)?, no_pause_before: time(no_pause_before)? })
    }
}

/// The switch on every instance of a function at once.
#[derive(Debug)]
pub struct Fleet {
    /// The mappings.
    pub mappings: Mappings,
    sqs: Sqs,
}

impl Fleet {
    /// Makes no client and no call until it is used.
    pub fn new(aws: Aws) -> Self {
        Self { mappings: Mappings::new(aws.clone()), sqs: Sqs::new(aws) }
    }

    /// Who paused `mapping`, if it is paused.
    pub async fn pause_of(&self, mapping: &Mapping) -> Result<Option<Pause>> {
        if !mapping.is_paused() {
            return Ok(None);
        }
        let tag = self.tag(mapping, PAUSE_TAG).await?;
        Ok(Some(Pause::of(mapping.changed_at, tag.as_deref().and_then(Pause::decode))))
    }

    /// Stops `mapping` from polling.
    pub async fn pause(&self, mapping: &Mapping, pause: Pause) -> Result<()> {
        // The tag goes first: a pause without one is never resumed.
        self.set_tag(mapping, PAUSE_TAG, pause.encode()).await?;
        if mapping.is_paused() { Ok(()) } else { self.mappings.set_enabled(&mapping.uuid, false).await }
    }

    /// Lets `mapping` poll again.
    pub async fn resume(&self, mapping: &Mapping) -> Result<()> {
        self.mappings.set_enabled(&mapping.uuid, true).await?;
        let (client, url) = self.sqs.locate(&mapping.queue).await?;
        let untagged = client.untag_queue().queue_url(url).tag_keys(tag_name(mapping, PAUSE_TAG)).send().await;
        untagged.map(drop).map_err(|error| Error::from_aws("sqs:UntagQueue", &mapping.queue, &error))
    }

    /// What the schedule last left on `mapping`.
    pub async fn watch_of(&self, mapping: &Mapping) -> Result<Option<Watch>> {
        Ok(self.tag(mapping, WATCH_TAG).await?.as_deref().and_then(Watch::decode))
    }

    /// Records a visit by the schedule.
    pub async fn set_watch(&self, mapping: &Mapping, watch: Watch) -> Result<()> {
        self.set_tag(mapping, WATCH_TAG, watch.encode()).await
    }

    async fn tag(&self, mapping: &Mapping, kind: &str) -> Result<Option<String>> {
        let (client, url) = self.sqs.locate(&mapping.queue).await?;
        let tags = client.list_queue_tags().queue_url(url).send().await;
        let tags = tags.map_err(|error| Error::from_aws("sqs:ListQueueTags", &mapping.queue, &error))?;
        Ok(tags.tags.and_then(|mut tags| tags.remove(&tag_name(mapping, kind))))
    }

    async fn set_tag(&self, mapping: &Mapping, kind: &str, value: String) -> Result<()> {
        let (client, url) = self.sqs.locate(&mapping.queue).await?;
        let tagged = client.tag_queue().queue_url(url).tags(tag_name(mapping, kind), value).send().await;
        tagged.map(drop).map_err(|error| Error::from_aws("sqs:TagQueue", &mapping.queue, &error))
    }
}

fn tag_name(mapping: &Mapping, kind: &str) -> String {
    format!("backstop:{kind}:{}", mapping.uuid)
}

fn time(millis: &str) -> Option<Timestamp> {
    millis.parse().ok().map(Timestamp::from_millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_changed_after_our_pause_belongs_to_a_person() {
        let ours = Pause::decode("v1 automatic 1800000000000 1799999000000").unwrap();
        let at = Timestamp::from_millis(1_800_000_000_000);
        assert_eq!(Pause::decode(&ours.encode()), Some(ours));
        assert_eq!(Pause::of(at + Duration::from_secs(20), Some(ours)), ours);

        let later = at + Duration::from_mins(30);
        assert_eq!(Pause::of(later, Some(ours)), Pause::Manual { at: later });
        assert_eq!(Pause::of(at, None), Pause::Manual { at });
    }
}
