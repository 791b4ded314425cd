//! Amazon SQS as one of Backstop's brokers, and the Lambda mappings that poll it.

mod broker;
mod convert;
mod mapping;
mod pause;

use std::time::Duration;

use backstop_engine::Limits;
pub use broker::Sqs;
pub use convert::SystemAttributes;
pub use mapping::{Mapping, Mappings};
pub use pause::{MappingControl, Pause, PauseRecord, Watch};

/// What SQS can do.
pub const LIMITS: Limits = Limits {
    message_bytes: 1 << 20,
    attributes: 10,
    batch_entries: 10,
    batch_bytes: 1 << 20,
    hide: Duration::from_hours(12),
    delay: Duration::from_mins(15),
    // Lambda cuts a chain of sends at about 16.
    copies: 12,
    plain_only: true,
    ..Limits::NONE
};

/// Where a queue moves messages that are received too often.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedrivePolicy {
    /// The ARN of the dead-letter queue.
    pub target: String,
    /// `maxReceiveCount`: how many deliveries a message gets.
    pub max_receives: u32,
}
