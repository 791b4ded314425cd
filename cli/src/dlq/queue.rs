//! The QUEUE argument of the dead-letter commands.

use anyhow::Result;
use backstop_dlq::{Coverage, DeadLetters, Gap, Service};

use crate::Globals;
use crate::output::{Status, stop_signal};
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct QueueArgs {
    /// A queue or its dead-letter queue: an SQS URL, ARN or name, or FILE.db or FILE.db#NAME
    pub(super) queue: String,
    /// Read a dead-letter queue that has a redrive policy of its own, though each look spends a receive
    #[arg(long, hide_short_help = true)]
    spend_receives: bool,
}

impl QueueArgs {
    pub(super) async fn open(&self, globals: &Globals) -> Result<DeadLetters> {
        self.within(&self.target(globals).await?).await
    }

    pub(super) async fn target(&self, globals: &Globals) -> Result<Target> {
        Target::open(&self.queue, &globals.aws).await
    }

    pub(super) async fn within(&self, target: &Target) -> Result<DeadLetters> {
        let queue = match self.spend_receives {
            true => DeadLetters::open_spending_receives(service(target), &target.info.id).await?,
            false => DeadLetters::open(service(target), &target.info.id).await?,
        };
        stop_on_signal(&queue)?;
        Ok(queue)
    }
}

/// The dead-letter queue that `queue` stands for. From now on, Ctrl-C ends its scans.
pub(crate) async fn open(queue: &str, globals: &Globals) -> Result<DeadLetters> {
    QueueArgs { queue: queue.into(), spend_receives: false }.open(globals).await
}

pub(super) fn service(target: &Target) -> Service {
    target.embedded.clone().map_or_else(|| Service::new(target.broker.clone(), target.clock()), Into::into)
}

/// The first Ctrl-C puts everything back. The second does not wait for that.
fn stop_on_signal(queue: &DeadLetters) -> Result<()> {
    let (first, stop) = (stop_signal()?, queue.stop());
    tokio::spawn(async move {
        first.await;
        stop.request();
        if let Ok(second) = stop_signal() {
            second.await;
            std::process::exit(Status::Interrupted as i32);
        }
    });
    Ok(())
}

/// How a command that only looks has ended.
pub(crate) fn status_of(coverage: &Coverage) -> Status {
    match coverage.gap {
        Some(Gap::Interrupted) => Status::Interrupted,
        _ if coverage.is_complete() => Status::Done,
        _ => Status::NeedsAttention,
    }
}
