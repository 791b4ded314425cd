//! Looks at every dead letter, and leaves the queue as it was.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::reader::Reader;
use crate::{DeadLetters, Error, Letter, Result};

/// Why a scan did not see everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gap {
    /// A FIFO queue shows nothing behind the messages of a group that are held.
    FifoGroups,
    /// SQS would hide no more messages at once.
    InFlightLimit,
    /// Another reader has messages hidden, or the queue's count lags.
    Hidden,
    /// Everything that was there at the start was seen, and more keeps arriving.
    StillArriving,
    /// The stored bytes of some messages cannot be read.
    Damaged,
    /// It was asked to stop.
    Interrupted,
}

/// How much of the queue was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Messages seen, each counted once.
    pub seen: u64,
    /// About how many of those that were there at the start were not seen.
    pub unseen: u64,
    /// None if it saw everything, or all that was wanted.
    pub gap: Option<Gap>,
    /// Messages that the queue would not show again at once. They return within two minutes.
    pub left_hidden: u64,
}

impl Coverage {
    /// Whether nothing was missed and nothing is left hidden.
    pub fn is_complete(&self) -> bool {
        self.gap.is_none() && self.left_hidden == 0
    }
}

impl DeadLetters {
    /// Shows each dead letter to `visit` once, until it breaks off or fails.
    ///
    /// On SQS the messages are hidden meanwhile, and shown again however the scan ends. To cut it
    /// short use [`cancelled_by`](Self::cancelled_by): if the future is dropped, they stay hidden for up to two minutes.
    pub async fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Letter) -> Result<ControlFlow<()>, E>,
    ) -> Result<Coverage, E> {
        let mut reader = Reader::open(self).await?;
        let ended_early = async {
            while let Some(letters) = reader.next().await? {
                for letter in letters {
                    if visit(letter)?.is_break() {
                        return Ok::<_, E>(true);
                    }
                }
            }
            Ok(false)
        };
        let ended_early = ended_early.await;
        let coverage = reader.finish(!matches!(ended_early, Ok(false))).await;
        ended_early.map(|_| coverage)
    }
}
