//! What a slot and its watcher share.

use backstop_engine::Timestamp;

use crate::{LoadError, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Live,
    Fallback,
    Shadow,
}

impl Role {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Fallback => "fallback",
            Self::Shadow => "shadow",
        }
    }
}

/// What the watcher has found.
#[derive(Clone, Default)]
pub(super) struct Status {
    pub(super) policy: Option<Policy>,
    /// Why what the source holds now is not in force.
    pub(super) error: Option<LoadError>,
    /// The number of the last request that has been seen through.
    pub(super) answered: u64,
    /// When the last fetch to be seen through began.
    pub(super) checked_at: Timestamp,
}
