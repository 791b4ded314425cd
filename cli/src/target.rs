//! The QUEUE argument.

use backstop_embedded::QueueOptions;
use backstop_engine::parse_duration;
use backstop_queue::printable_name;

/// The help for a QUEUE argument.
pub(crate) const QUEUE_HELP: &str = "An SQS queue's URL, ARN or name, an embedded queue (FILE.db or FILE.db#NAME), or a kafka://, amqp:// or pubsub:// URL";

/// Ends as clap would. It repeats an argument that it refuses, which may be a QUEUE in the wrong place.
pub(crate) fn exit_without_passwords(error: &clap::Error) -> ! {
    let text = error.to_string();
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let masked = arguments.fold(text.clone(), |text, argument| text.replace(&argument, &printable_name(&argument)));
    if masked == text {
        error.exit();
    }
    eprint!("{masked}");
    std::process::exit(error.exit_code())
}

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
