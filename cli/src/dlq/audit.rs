//! `backstop dlq audit`.

use std::fmt;

use anyhow::Result;
use backstop_dlq::wording::{self, gaps, time, write_tally};
use backstop_dlq::{Audit, Ending, Fate, Journals, queue_name};
use backstop_driver::terminal::printable;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::change::JournalArgs;
use super::listing::Listing;
use crate::Globals;
use crate::output::{Status, Table};

const READS_AT_ONCE: usize = 8;

/// Read the journals: who replayed or deleted what, and when
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if a journal in the list cannot be read, or --id is in none.

Examples:
  backstop dlq audit
  backstop dlq audit 20270102-050412-187c4e --messages
  backstop dlq audit --id 5fea7756-0ea4-451a-a703-a558b933e274")]
pub(crate) struct Args {
    /// A run's id, or the path or URL of its journal [default: list the runs]
    run: Option<String>,
    /// Give each message's fate
    #[arg(long, requires = "run")]
    messages: bool,
    /// Follow one message through the runs, by its first id or its id on the dead-letter queue
    #[arg(long, conflicts_with = "messages")]
    id: Option<String>,
    /// How many of the latest runs to list
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    last: usize,
    #[command(flatten)]
    journals: JournalArgs,
}

pub(crate) async fn run(args: &Args, globals: &Globals) -> Result<Status> {
    // A journal's URL names its place and its run.
    let (journals, run) =
        match args.run.as_deref().filter(|run| run.contains("://")).and_then(|url| url.rsplit_once('/')) {
            Some((place, file)) => (Journals::at(place, &globals.aws)?, Some(file.trim_end_matches(".jsonl"))),
            None => (args.journals.open(&globals.aws)?, args.run.as_deref()),
        };
    match (run, &args.id) {
        (Some(run), None) if args.messages => {
            let mut listing = Listing::new(globals.output);
            let audit = journals.audit(run, |fate| listing.add(&fate, wording::fate)).await?;
            listing.finish(&One(audit))?;
        }
        (Some(run), None) => globals.output.print(&One(journals.audit(run, |_| anyhow::Ok(())).await?))?,
        (run, id) => {
            let mut runs = match run {
                Some(run) => vec![run.to_owned()],
                None => journals.runs().await?,
            };
            if id.is_none() {
                runs.drain(..runs.len().saturating_sub(args.last));
            }
            let many = Many::read(&journals, &runs, id.as_deref()).await;
            globals.output.print(&many)?;
            if !many.unreadable.is_empty() || id.is_some() && many.runs.is_empty() {
                return Ok(Status::NeedsAttention);
            }
        }
    }
    Ok(Status::Done)
}

fn ending(audit: &Audit) -> &'static str {
    match audit.ending {
        Some(Ending::Finished) => "finished",
        Some(Ending::ComingBack) => "stopped: messages came back",
        Some(Ending::Interrupted) => "interrupted",
        Some(Ending::Failed) => "failed",
        Some(Ending::Waiting) => "waiting to widen",
        None => "running, or killed",
    }
}

#[derive(Serialize)]
struct One(Audit);

impl fmt::Display for One {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (audit, terms) = (&self.0, &self.0.terms);
        let mut field = |name: &str, value: Option<String>| {
            value.map_or(Ok(()), |value| writeln!(f, "{name:<9}{}", printable(&value)))
        };
        field("Run", Some(format!("{}: {} on {}", audit.run, terms.task, terms.queue)))?;
        for (place, session) in audit.sessions.iter().enumerate() {
            let rate = session.rate.map(|rate| format!(", at up to {rate} a second")).unwrap_or_default();
            let name = if place == 0 { "Started" } else { "Resumed" };
            field(name, Some(format!("{} UTC by {}{rate}", time(session.at), session.who)))?;
        }
        field("Trigger", terms.automatic.as_ref().map(|source| format!("the automatic redrive of {source}")))?;
        field("Filter", serde_json::to_string(&terms.filter).ok().filter(|_| !terms.filter.is_empty()))?;
        field("Policy", terms.policy.clone())?;
        field("SHA-256", terms.policy_hash.clone())?;
        field("Limit", terms.limit.map(|limit| limit.to_string()))?;
        field("To", terms.to.clone())?;
        field("Keep", terms.keep.then(|| "the originals were left".into()))?;
        field("Window", terms.past_window.then(|| "messages past the idempotency window were allowed".into()))?;
        field("Export", terms.export.as_ref().map(|path| path.display().to_string()))?;
        field("Clears", terms.clears.clone())?;
        field("Undoes", terms.undoes.clone())?;
        field("Ending", Some(format!("{} UTC, {}", time(audit.last_at), ending(audit))))?;
        field("Error", audit.problem.clone())?;
        field("Journal", Some(audit.journal.display().to_string()))?;
        if terms.undoes.is_some() {
            return Ok(());
        }
        writeln!(f)?;
        write_tally(f, &audit.tally, terms.task == "redrive", false)?;
        f.write_str(&audit.coverage.as_ref().and_then(gaps).unwrap_or_default())
    }
}

#[derive(Default, Serialize)]
struct Many {
    runs: Vec<Listed>,
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    audit: Audit,
    /// Those of the message that is being followed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    messages: Vec<Fate>,
}

impl Many {
    async fn read(journals: &Journals, runs: &[String], id: Option<&str>) -> Self {
        let read = async |run: &String| {
            let mut messages = Vec::new();
            let audit = journals.audit(run, |fate| {
                messages.extend(id.is_some_and(|id| id == fate.id || id == fate.message_id).then_some(fate));
                anyhow::Ok(())
            });
            (audit.await, messages)
        };
        let (mut many, mut audits) = (Self::default(), stream::iter(runs).map(read).buffered(READS_AT_ONCE));
        while let Some((audit, messages)) = audits.next().await {
            match audit {
                Ok(audit) if id.is_none() || !messages.is_empty() => many.runs.push(Listed { audit, messages }),
                Ok(_) => {}
                Err(error) => many.unreadable.push(error.to_string()),
            }
        }
        many
    }
}

impl fmt::Display for Many {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(&["Run", "Task", "Queue", "Replayed", "Deleted", "Ending", "By"]);
        for Listed { audit, .. } in &self.runs {
            let (terms, tally, who) = (&audit.terms, &audit.tally, &audit.sessions[0].who);
            let (queue, deleted) = (queue_name(&terms.queue), tally.deleted.min(tally.removed));
            table.row(&[&audit.run, &terms.task, &queue, &tally.replayed, &deleted, &ending(audit), who]);
        }
        if self.runs.is_empty() {
            writeln!(f, "No runs")?
        } else {
            writeln!(f, "{table}")?
        }
        for Listed { audit, messages } in &self.runs {
            messages.iter().try_for_each(|fate| writeln!(f, "{}  {}", printable(&audit.run), wording::fate(fate)))?;
        }
        self.unreadable.iter().try_for_each(|error| writeln!(f, "Cannot be read: {}", printable(error)))
    }
}
