//! What a dead-letter queue holds, in a few lines.

mod census;
mod histogram;
mod versions;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use backstop_engine::Timestamp;
use serde::Serialize;

pub(crate) use self::census::{Census, Profile, Stamp};
pub use self::histogram::Histogram;
pub(crate) use self::versions::Versions;
pub use self::versions::{LatestVersion, Versioned};
use crate::{Coverage, DeadLetters, Error, Filter, JudgedCause, Result, UnreadBodies};

/// Past this, the rest are counted together, so that odd errors cannot fill the memory.
const MOST_CAUSES: usize = 5000;
/// As many as read well on a terminal.
const MOST_BARS: u64 = 12;

/// The dead letters that match a filter.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The dead-letter queue.
    pub queue: String,
    /// How many messages it says it holds, if its broker can say.
    pub depth: Option<u64>,
    /// How many match.
    pub matched: u64,
    /// How many of those repeat the first id of another.
    pub duplicates: u64,
    /// Largest first.
    pub causes: Vec<CauseCount>,
    /// By the queue that they claim to come from. The empty name stands for none.
    pub sources: BTreeMap<String, u64>,
    /// When they arrived.
    pub arrivals: Histogram,
    /// The versions of the consumer and of the policy that have replaced others, whatever the filter.
    pub latest_versions: Vec<LatestVersion>,
    /// Seconds until retention deletes the oldest.
    pub expires_in_s: Option<u64>,
    /// How much of the queue was seen.
    pub coverage: Coverage,
    /// Those whose fields the filter could not read.
    #[serde(skip_serializing_if = "UnreadBodies::is_empty")]
    pub unread_bodies: UnreadBodies,
}

/// The dead letters of one cause.
#[derive(Clone, Debug, Serialize)]
pub struct CauseCount {
    /// The cause's [id](JudgedCause::id).
    pub id: String,
    /// The cause, with the verdict on the example.
    #[serde(flatten)]
    pub cause: JudgedCause,
    /// How many.
    pub count: u64,
    /// The first arrival.
    pub first_seen: Timestamp,
    /// The last arrival.
    pub last_seen: Timestamp,
    /// How many arrived in each span of the summary's [`Histogram`].
    pub arrivals: Vec<u64>,
    /// Those whose latest version is the only one that has parked this cause.
    pub new_since: Vec<Versioned>,
    /// The first id of one of them.
    pub example: String,
}

impl DeadLetters {
    /// Groups the dead letters that match `filter`. `progress` is called for each message seen.
    pub async fn summary(&self, filter: &Filter, mut progress: impl FnMut()) -> Result<Summary> {
        let (began, mut census, mut versions) = (self.now(), Census::new(MOST_BARS), Versions::default());
        let mut unread_bodies = UnreadBodies::default();
        let scan = self.scan(|letter| {
            progress();
            let (profile, stamp) = (Profile::of(&letter), Stamp::of(&letter));
            versions.add(&profile, stamp.arrived_at);
            if unread_bodies.note(filter.examine(&letter, began)) {
                census.add(&profile, &stamp);
            }
            Ok::<_, Error>(ControlFlow::Continue(()))
        });
        let coverage = scan.await?;
        Ok(census.finish(self, &versions, coverage, unread_bodies))
    }
}
