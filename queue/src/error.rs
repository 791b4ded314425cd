//! Why a queue could not be opened.

use backstop_driver::Error;

/// Why a queue could not be opened. No variant repeats a URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The broker refused.
    #[error(transparent)]
    Broker(#[from] Error),
    /// SQS refused, and the name may have been meant for another broker.
    #[error("cannot open the SQS queue {name} (an embedded queue's name ends in .db): {problem}")]
    Sqs {
        /// As it was given.
        name: String,
        /// What SQS said.
        problem: Error,
    },
    /// The file holds no queue.
    #[error("{0} has no queue")]
    EmptyFile(String),
    /// Options were given for a queue that Backstop does not make.
    #[error("--fifo, --max-receives and --visibility set up an embedded queue; this queue has its own settings")]
    OptionsNotEmbedded,
    /// Idempotency or `park-key` is on, with nowhere to keep its state.
    #[error("idempotency and park-key need a DynamoDB table; name it in BACKSTOP_STATE_TABLE")]
    NoStateTable,
}
