//! Why a queue could not be opened.

use backstop_driver::Error;

/// Why a queue could not be opened. No variant repeats a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The broker refused.
    #[error(transparent)]
    Broker(#[from] Error),
    /// SQS refused, and the name may have been meant for another broker.
    #[error("cannot open the SQS queue {name} (an embedded queue's name ends in .db): {problem}")]
    Sqs {
        /// Its printable name.
        name: String,
        /// What SQS said.
        problem: Error,
    },
    /// The name is a URL of no broker that Backstop knows.
    #[error(
        "{0} is not a queue's name; give an SQS queue's URL, ARN or name, FILE.db, kafka://HOST:PORT/TOPIC?group=GROUP, \
         amqp://HOST:PORT/VHOST?queue=NAME or pubsub://PROJECT/SUBSCRIPTION"
    )]
    UnknownScheme(String),
    /// This build leaves the broker out.
    #[error("this build of Backstop has no {broker}; build it with `--features {feature}`")]
    NotBuilt {
        /// The broker's name.
        broker: &'static str,
        /// The cargo feature that adds it.
        feature: &'static str,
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
