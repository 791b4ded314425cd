//! The settings of a modelled queue.

use backstop_sqs::RedrivePolicy;
use std::time::Duration;

use backstop_engine::Limits;

/// How to create a queue. A name that ends in `.fifo` makes it a FIFO queue.
#[derive(Clone, Debug)]
pub struct QueueSpec {
    /// Its name.
    pub name: String,
    /// `VisibilityTimeout`.
    pub visibility: Duration,
    /// `MessageRetentionPeriod`.
    pub retention: Duration,
    /// `DelaySeconds`.
    pub delay: Duration,
    /// `MaximumMessageSize`.
    pub message_bytes: usize,
    /// `ContentBasedDeduplication`.
    pub content_deduplication: bool,
    /// `RedrivePolicy`.
    pub redrive: Option<RedrivePolicy>,
    /// Most messages received and still hidden.
    pub in_flight_limit: usize,
    /// How deep a FIFO queue looks for a free group.
    pub fifo_window: usize,
}

impl QueueSpec {
    /// A queue with SQS's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            visibility: Duration::from_secs(30),
            retention: Duration::from_hours(4 * 24),
            delay: Duration::ZERO,
            message_bytes: backstop_sqs::LIMITS.message_bytes,
            content_deduplication: false,
            redrive: None,
            in_flight_limit: 120_000,
            fifo_window: 120_000,
        }
    }

    /// The queue's ARN.
    pub fn arn(&self) -> String {
        format!("arn:aws:sqs:us-east-1:000000000000:{}", self.name)
    }

    /// Whether it keeps order within a group.
    pub fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits { message_bytes: self.message_bytes, ..backstop_sqs::LIMITS }
    }
}

impl From<&str> for QueueSpec {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// The name in an ARN or a URL.
pub(super) fn name_of(queue: &str) -> &str {
    queue.rsplit([':', '/']).next().unwrap_or(queue)
}
