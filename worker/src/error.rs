//! Why a worker could not start or go on.

use std::{fmt, io};

use backstop_engine::SettingError;
use backstop_engine::redact::strike_credentials;

/// Why a worker could not start or go on. A message's failure is never one of these.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A `BACKSTOP_*` variable is wrong, misspelt or of no use to a worker.
    #[error(transparent)]
    Setting(#[from] backstop_lambda::Error),
    /// The policy cannot be used.
    #[error("cannot use the policy: {0}")]
    Policy(Box<dyn std::error::Error + Send + Sync>),
    /// The queue cannot be opened.
    #[error(transparent)]
    Open(#[from] backstop_queue::OpenError),
    /// The broker refused something that waiting cannot cure.
    #[error(transparent)]
    Broker(#[from] backstop_driver::Error),
    /// Waits were to be skipped on a queue that keeps real time.
    #[error("--skip-waits needs an embedded queue: no other's clock can be moved")]
    CannotSkipWaits,
    /// The address for metrics cannot be used.
    #[error("cannot serve metrics on {address}: {problem}; give a free HOST:PORT, such as 127.0.0.1:9464")]
    Listen {
        /// As it was given.
        address: String,
        /// What the system said.
        problem: io::Error,
    },
    /// Signals cannot be caught.
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    /// A second signal came while handlers were still running.
    #[error("stopped by a second signal; unfinished messages will be delivered again")]
    Interrupted,
}

impl From<SettingError> for Error {
    fn from(error: SettingError) -> Self {
        Self::Setting(error.into())
    }
}

/// `main` prints this form, so it is the readable one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&strike_credentials(&self.to_string()))
    }
}
