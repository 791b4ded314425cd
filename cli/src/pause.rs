//! `backstop pause`, `resume` and `status`.

use std::fmt;

use anyhow::{Context, Result, bail};
use backstop_driver::terminal::printable;
use backstop_driver::{Figure, stored_guard, vars_from_env};
use backstop_engine::{Depth, GuardState, Incident, Outage, QueueInfo, Timestamp, format_duration};
use backstop_queue::Queue;
use backstop_sqs::{Mapping, MappingControl, Pause};
use serde::{Serialize, Serializer};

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
    /// The counts are None if the broker has none.
    visible: Option<u64>,
    hidden: Option<u64>,
    dead_letters: Option<u64>,
    #[serde(flatten, serialize_with = "by_key")]
    figures: Vec<Figure>,
    mappings: Vec<MappingStatus>,
    /// These two come from the state table, so only `status` fills them, and only if one is named.
    outage: Option<Outage>,
    incidents: Vec<Incident>,
}

fn by_key<S: Serializer>(figures: &[Figure], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|figure| (figure.key, figure.value)))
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
    let guard = fleet_guard(&target).await?.unwrap_or_default();
    let status =
        QueueStatus { outage: guard.outage(), incidents: guard.incidents(), ..read(&args, &target, &fleet).await? };
    globals.output.print(&status)?;
    let is_paused = status.mappings.iter().any(|mapping| mapping.paused_by.is_some());
    let is_in_trouble = status.outage.is_some() || !status.incidents.is_empty();
    Ok(if is_paused || is_in_trouble { Status::NeedsAttention } else { Status::Done })
}

async fn fleet_guard(target: &Queue) -> Result<Option<GuardState>> {
    let Some(table) = target.state_table(&vars_from_env()).await else { return Ok(None) };
    let guard = stored_guard(&*table, &target.info.id).await;
    guard.context("cannot read the guard; to leave it out, unset BACKSTOP_STATE_TABLE")
}

async fn open(args: &Args, globals: &Globals) -> Result<(Queue, MappingControl)> {
    let target = Queue::open(&args.queue, &globals.aws).await?;
    let fleet = MappingControl::new(target.aws().clone());
    Ok((target, fleet))
}

async fn mappings(args: &Args, target: &Queue, fleet: &MappingControl) -> Result<Vec<Mapping>> {
    if !target.has_mappings() {
        return Ok(Vec::new());
    }
    Ok(fleet.mappings.list(args.function.as_deref(), Some(&target.info.id)).await?)
}

async fn existing_mappings(args: &Args, target: &Queue, fleet: &MappingControl) -> Result<Vec<Mapping>> {
    if !target.has_mappings() {
        bail!("{} has no event source mapping; to pause it, stop its `backstop run`", target.name);
    }
    let mappings = mappings(args, target, fleet).await?;
    if mappings.is_empty() {
        bail!("{} has no such event source mapping; a `backstop run` worker is paused by stopping it", target.name);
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
    let depth_of = |info: &QueueInfo| target.broker.knows_depth().then_some(info.depth);
    let dead_letters = target.dead_letter_queue().await.and_then(Result::ok);
    Ok(QueueStatus {
        queue: target.info.id.clone(),
        visible: depth_of(&target.info).map(|depth| depth.visible),
        hidden: depth_of(&target.info).map(|depth| depth.hidden),
        dead_letters: dead_letters.as_ref().and_then(depth_of).map(Depth::total),
        figures: target.broker.figures(&target.info).await?,
        mappings: statuses,
        outage: None,
        incidents: Vec::new(),
    })
}

impl fmt::Display for QueueStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", printable(&self.queue))?;
        match self.visible.zip(self.hidden) {
            Some((visible, hidden)) => write!(f, "{visible} visible, {hidden} in flight or waiting")?,
            None => write!(f, "its broker does not say how many messages it holds")?,
        }
        if let Some(dead_letters) = self.dead_letters {
            write!(f, ", {dead_letters} dead")?;
        }
        for Figure { label, value, .. } in &self.figures {
            write!(f, "\n{label}: {value}")?;
        }
        if let Some(Outage { since, next_probe, .. }) = self.outage {
            write!(f, "\nThe breaker has been open since {since}. The next probe is due at {next_probe}.")?;
        }
        for Incident { cause, since } in &self.incidents {
            write!(f, "\nIncident since {since}: {}", printable(&cause.to_string()))?;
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
