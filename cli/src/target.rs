//! The QUEUE argument.

use backstop_embedded::QueueOptions;
use backstop_engine::parse_duration;

/// The help for a QUEUE argument.
pub(crate) const QUEUE_HELP: &str = "An SQS queue's URL, ARN or name, an embedded queue (FILE.db or FILE.db#NAME), or a kafka://, amqp:// or pubsub:// URL";

/// Settings for an embedded queue that a command may create.
#[derive(clap::Args)]
#[command(next_help_heading = "Embedded queue")]
pub(crate) struct EmbeddedArgs {
    /// Keep order within each group
    #[arg(long)]
    fifo: bool,
    /// Deliveries before the queue itself dead-letters a message [default: 10]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_receives: Option<u32>,
    /// How long a receive hides a message [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    visibility: Option<std::time::Duration>,
}

impl EmbeddedArgs {
    pub(crate) fn options(&self) -> QueueOptions {
        QueueOptions { fifo: self.fifo, visibility: self.visibility, max_receives: self.max_receives }
    }
}
