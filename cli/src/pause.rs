//! `backstop pause`, `resume` and `status`.

use backstop_queue::Queue;
use std::fmt;

use anyhow::{Result, bail};
use backstop_driver::terminal::printable;
use backstop_engine::{Timestamp, format_duration};
use backstop_sqs::{Mapping, MappingControl, Pause};
use serde::Serialize;

use crate::Globals;
use crate::output::Status;
use crate::target::QUEUE_HELP;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(help = QUEUE_HELP)]
    queue: String,
    /// Only the mapping of this function
    #[arg(long)]
    function: Option<String>,
}

#[derive(Serialize)]
struct QueueStatus {
    queue: String,
    visible: u64,
    hidden: u64,
    dead_letters: Option<u64>,
    mappings: Vec<MappingStatus>,
}

#[derive(Serialize)]
struct MappingStatus {
    uuid: String,
    function: String,
    state: String,
    /// `breaker` or `person`.
    paused_by: Option<&'static str>,
    paused_at: Option<Timestamp>,
    /// At most this long: older messages go sooner.
    retention_left_s: Option<u64>,
}

pub(crate) async fn pause(args: Args, globals: &Globals) -> Result<Status> {
    let (target, fleet) = open(&args, globals).await?;
    for mapping in existing_mappings(&args, &target, &fleet).await? {
        fleet.pause(&mapping, Pause::Manual { at: target.clock().now() }).await?;
    }
    globals.output.print(&read(&args, &target, &fleet).await?)?;
    Ok(Status::Done)
}

pub(crate) async fn resume(args: Args, globals: &Globals) -> Result<Status> {
    let (target, fleet) = open(&args, globals).await?;
    for mapping in existing_mappings(&args, &target, &fleet).await?.iter().filter(|mapping| mapping.is_paused()) {
        fleet.resume(mapping).await?;
    }
    globals.output.print(&read(&args, &target, &fleet).await?)?;
    Ok(Status::Done)
}

pub(crate) async fn status(args: Args, globals: &Globals) -> Result<Status> {
    let (target, fleet) = open(&args, globals).await?;
    let status = read(&args, &target, &fleet).await?;
    globals.output.print(&status)?;
    Ok(if status.mappings.iter().any(|mapping| mapping.paused_by.is_some()) {
        Status::NeedsAttention
    } else {
        Status::Done
    })
}

async fn open(args: &Args, globals: &Globals) -> Result<(Queue, MappingControl)> {
    let target = Queue::open(&args.queue, &globals.aws).await?;
    let fleet = MappingControl::new(target.regional(&globals.aws).await);
    Ok((target, fleet))
}

async fn mappings(args: &Args, target: &Queue, fleet: &MappingControl) -> Result<Vec<Mapping>> {
    match target.embedded {
        Some(_) => Ok(Vec::new()),
        None => Ok(fleet.mappings.list(args.function.as_deref(), Some(&target.info.id)).await?),
    }
}

async fn existing_mappings(args: &Args, target: &Queue, fleet: &MappingControl) -> Result<Vec<Mapping>> {
    if target.embedded.is_some() {
        bail!("an embedded queue has no event source mapping; to pause it, stop its `backstop run`");
    }
    let mappings = mappings(args, target, fleet).await?;
    if mappings.is_empty() {
        bail!("{} has no such event source mapping; a `backstop run` worker is paused by stopping it", args.queue);
    }
    Ok(mappings)
}

async fn read(args: &Args, target: &Queue, fleet: &MappingControl) -> Result<QueueStatus> {
    let mut statuses = Vec::new();
    for mapping in mappings(args, target, fleet).await? {
        let pause = fleet.pause_of(&mapping).await?.map(|pause| match pause {
            Pause::Automatic { at, oldest } => ("breaker", at, oldest),
            Pause::Manual { at } => ("person", at, at),
        });
        statuses.push(MappingStatus {
            uuid: mapping.uuid,
            function: mapping.function,
            state: mapping.state,
            paused_by: pause.map(|(by, ..)| by),
            paused_at: pause.map(|(_, at, _)| at),
            retention_left_s: pause.map(|(.., oldest)| target.clock().until(oldest + target.info.retention).as_secs()),
        });
    }
    Ok(QueueStatus {
        queue: target.info.id.clone(),
        visible: target.info.depth.visible,
        hidden: target.info.depth.hidden,
        dead_letters: target.dead_letter_queue().await.and_then(Result::ok).map(|info| info.depth.total()),
        mappings: statuses,
    })
}

impl fmt::Display for QueueStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} visible, {} in flight or waiting", printable(&self.queue), self.visible, self.hidden)?;
        if let Some(dead_letters) = self.dead_letters {
            write!(f, ", {dead_letters} dead")?;
        }
        for mapping in &self.mappings {
            write!(
                f,
                "\n{} ({}): {}",
                printable(&mapping.function),
                printable(&mapping.uuid),
                printable(&mapping.state)
            )?;
            if let (Some(by), Some(at), Some(left)) = (mapping.paused_by, mapping.paused_at, mapping.retention_left_s) {
                let (who, until) = if by == "person" {
                    ("a person", "`backstop resume`")
                } else {
                    ("the breaker", "a probe succeeds")
                };
                let left = format_duration(std::time::Duration::from_secs(left));
                write!(
                    f,
                    "\n  Paused by {who} at {at}, until {until}. Retention starts to delete messages within {left}."
                )?;
            }
        }
        Ok(())
    }
}
