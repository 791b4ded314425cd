//! What one step of the automatic redrive came to.

use backstop_engine::Timestamp;
use serde::Serialize;

use crate::Stayed;

/// What a step did, or why it did nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "progress", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Progress {
    /// The policy has no redrive filter.
    NoFilter,
    /// Nothing calls for a look at the dead letters.
    Idle,
    /// The last wave has not had its time yet.
    Waiting,
    /// The consumer is in an outage.
    Outage,
    /// Another process is changing the dead-letter queue.
    Busy,
    /// Replays came back, or a step failed, and nothing is tried with this policy for now.
    Resting {
        /// When it tries again.
        until: Timestamp,
    },
    /// It was asked to stop, or the policy changed, before it had done anything.
    Interrupted,
    /// It looked, and found nothing to replay.
    NothingChosen {
        /// What the policy chose and a guard kept back.
        held_back: Vec<Stayed>,
    },
    /// It sent a wave.
    Replayed {
        /// The run's id.
        run: String,
        /// The size of the wave.
        count: u64,
    },
    /// The run has nothing left to replay.
    Finished {
        /// Its id.
        run: String,
        /// How many it replayed in all.
        replayed: u64,
        /// What came back, and what the policy chose and a guard kept back.
        held_back: Vec<Stayed>,
    },
    /// The run has stopped, because what it replayed came back.
    Stopped {
        /// Its id.
        run: String,
        /// How many it replayed in all.
        replayed: u64,
        /// How many of them were seen again.
        came_back: u64,
        /// How many this very step replayed, if it stopped in the middle of a wave.
        count: u64,
    },
}

impl Progress {
    /// How many dead letters the step replayed.
    pub fn replayed_now(&self) -> u64 {
        if let Self::Replayed { count, .. } | Self::Stopped { count, .. } = self { *count } else { 0 }
    }

    /// Whether the step stopped a run, because its replays came back.
    pub fn has_stopped(&self) -> bool {
        matches!(self, Self::Stopped { .. })
    }

    /// A step that did not look writes no line, since there is one every minute.
    pub(super) fn log(&self, queue: &str, policy: &str) {
        let in_words = |stayed: &[Stayed]| {
            let words =
                |stayed: &Stayed| format!("{} {}", stayed.count, crate::wording::why(stayed.why, &stayed.detail));
            (!stayed.is_empty()).then(|| stayed.iter().map(words).collect::<Vec<_>>().join(", "))
        };
        match self {
            Self::Outage => tracing::info!(event = "redrive_held", queue, policy, "the consumer is in an outage"),
            Self::NothingChosen { held_back } => {
                let held_back = in_words(held_back);
                tracing::info!(event = "redrive_looked", queue, policy, held_back, "found nothing to replay");
            }
            Self::Replayed { run, count } => {
                tracing::info!(event = "redrive_wave", queue, policy, run, count, "replayed dead letters");
            }
            Self::Finished { run, replayed, held_back } => {
                let held_back = in_words(held_back);
                tracing::info!(event = "redrive_finished", queue, policy, run, replayed, held_back, "nothing is left");
            }
            Self::Stopped { run, replayed, came_back, .. } => tracing::warn!(
                event = "redrive_stopped",
                queue,
                policy,
                run,
                replayed,
                came_back,
                "replays came back; it tries again with the next version of the policy, or in a day"
            ),
            Self::NoFilter | Self::Idle | Self::Waiting | Self::Busy | Self::Resting { .. } | Self::Interrupted => {}
        }
    }
}
