//! Why a function could not start or go on.

use std::fmt;

use backstop_engine::{Misspelt, SettingError};

/// Why a function or a trial could not start or go on. A message's failure is never one of these.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A `BACKSTOP_*` variable is wrong.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A variable's name is a slip for a setting's.
    #[error(transparent)]
    Misspelt(#[from] Misspelt),
    /// Idempotency or `park-key` is on, with nowhere to keep its state.
    #[error("idempotency and park-key need a DynamoDB table; name it in BACKSTOP_STATE_TABLE")]
    NoStateTable,
    /// The policy cannot be used.
    #[error(transparent)]
    Policy(Box<dyn std::error::Error + Send + Sync>),
    /// A trial's queue refused something.
    #[error(transparent)]
    Queue(#[from] backstop_driver::Error),
    /// This is not Lambda.
    #[error("{0} is not set: run this program as a Lambda function")]
    NotInLambda(&'static str),
    /// The Lambda Runtime API failed.
    #[error("the Lambda runtime failed: {0}")]
    Runtime(lambda_runtime::Error),
}

/// `main` prints this form, so it is the readable one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
