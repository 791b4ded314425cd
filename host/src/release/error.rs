//! Why a publish or a rollback did not happen.

use crate::{LoadError, Location};

/// Why a publish or a rollback did not happen. Only [`NotRecorded`](Self::NotRecorded) changed the live policy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReleaseError {
    /// The policy is not fit to be live, or the store failed.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// Someone else wrote first.
    #[error("{0} was changed by someone else just now; look at `backstop policy history` and try again")]
    Conflict(Location),
    /// What is live is not what the change was meant to replace.
    #[error("this was to replace {expected}, but what is live is {live}; look at `backstop policy history`")]
    Superseded {
        /// What the caller named.
        expected: String,
        /// What is there.
        live: String,
    },
    /// Consumers that trust the present key would refuse the new policy.
    #[error(
        "the live policy is signed by {0} and this one is not, so consumers may refuse it; sign it with that key, or pass --change-signer"
    )]
    SignerChanged(String),
    /// The location may be a mistake, and what it holds would be lost.
    #[error(
        "{0} holds something that was never published there and is no sound policy; move it away, or name another place"
    )]
    Occupied(Location),
    /// There is nothing to go back to.
    #[error("there is no earlier release to go back to")]
    NothingEarlier,
    /// The history has no such release.
    #[error("there is no release {0:?}; give a number, version or hash from `backstop policy history`")]
    NoSuchRelease(String),
    /// The history or an archived policy cannot be read.
    #[error("{0} cannot be used: {1}; restore it or move it away")]
    Damaged(Location, String),
    /// The policy is live, and only its record is missing.
    #[error("the policy is live, but the history was not updated: {0}")]
    NotRecorded(String),
}

impl From<backstop_driver::Error> for ReleaseError {
    fn from(error: backstop_driver::Error) -> Self {
        Self::Load(error.into())
    }
}
