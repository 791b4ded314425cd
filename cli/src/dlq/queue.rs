//! The QUEUE argument of the dead-letter commands.

use anyhow::Result;
use backstop_dlq::{CancellationToken, Coverage, DeadLetters, Gap, OpenOptions, Service};
use backstop_queue::{Opener, Purpose, Queue};

use crate::Globals;
use crate::output::{Status, stop_signal};

#[derive(clap::Args)]
pub(crate) struct QueueArgs {
    /// A queue or its dead-letter queue: an SQS URL, ARN or name, FILE.db, FILE.db#NAME or another broker's URL
    pub(super) queue: String,
    #[command(flatten)]
    risks: RiskArgs,
}

#[derive(clap::Args, Default)]
pub(crate) struct RiskArgs {
    /// Read a dead-letter queue that has a redrive policy of its own, though each look spends a receive
    #[arg(long, hide_short_help = true)]
    spend_receives: bool,
    /// Take QUEUE itself as the dead-letter queue, though it has no sources and is not named like one
    #[arg(long, hide_short_help = true)]
    is_dlq: bool,
}

impl RiskArgs {
    pub(crate) fn options(&self) -> OpenOptions {
        OpenOptions { is_dlq: self.is_dlq, spend_receives: self.spend_receives }
    }
}

impl QueueArgs {
    pub(super) async fn open(&self, globals: &Globals) -> Result<DeadLetters> {
        self.within(&self.target(Purpose::Look, globals).await?, &stop_on_signal()?).await
    }

    pub(super) async fn target(&self, purpose: Purpose, globals: &Globals) -> Result<Queue> {
        Ok(Opener::new(&globals.aws, purpose).open(&self.queue).await?)
    }

    pub(super) async fn within(&self, target: &Queue, stop: &CancellationToken) -> Result<DeadLetters> {
        Ok(DeadLetters::open_with(service(target), &target.info.id, self.risks.options()).await?.cancelled_by(stop))
    }
}

/// The dead-letter queue that `queue` stands for. From now on, Ctrl-C ends its scans.
pub(crate) async fn open(queue: &str, globals: &Globals) -> Result<DeadLetters> {
    QueueArgs { queue: queue.into(), risks: RiskArgs::default() }.open(globals).await
}

pub(super) fn service(target: &Queue) -> Service {
    Service::new(target.broker.clone(), target.clock())
}

/// The first Ctrl-C puts everything back. The second does not wait for that.
pub(crate) fn stop_on_signal() -> Result<CancellationToken> {
    let (first, token) = (stop_signal()?, CancellationToken::new());
    let stop = token.clone();
    tokio::spawn(async move {
        first.await;
        stop.cancel();
        if let Ok(second) = stop_signal() {
            second.await;
            std::process::exit(Status::Interrupted as i32);
        }
    });
    Ok(token)
}

/// How a command that only looks has ended.
pub(crate) fn status_of(coverage: &Coverage) -> Status {
    match coverage.gap {
        Some(Gap::Interrupted) => Status::Interrupted,
        _ if coverage.is_complete() => Status::Done,
        _ => Status::NeedsAttention,
    }
}
