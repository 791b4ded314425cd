//! What every command that changes a dead-letter queue does: preview, confirm, run and report.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, bail};
use backstop_dlq::wording::{self, WordedReport};
use backstop_dlq::{
    CancellationToken, DeadLetters, Disposition, Ending, Error, Fate, Journals, Plan, Preview, Repair, RunReport,
    Selection, who_am_i,
};
use backstop_queue::{Aws, Purpose, Queue};
use serde::Serialize;
use tokio::sync::oneshot;

use super::listing::Listing;
use super::queue::{QueueArgs, stop_on_signal};
use crate::Globals;
use crate::output::{Status, progress};

#[derive(clap::Args)]
pub(crate) struct JournalArgs {
    /// Where journals are kept: a folder, or s3://BUCKET/PREFIX for a team [default: ~/.local/state/backstop/journals]
    #[arg(long, value_name = "PLACE", env = "BACKSTOP_JOURNALS", hide_env_values = true)]
    journals: Option<PathBuf>,
}

impl JournalArgs {
    pub(crate) fn given(&self) -> Option<&PathBuf> {
        self.journals.as_ref()
    }

    pub(crate) fn open(&self, aws: &Aws) -> Result<Journals> {
        Ok(self.journals.as_ref().map_or_else(|| Ok(Journals::of_this_user()), |place| Journals::at(place, aws))?)
    }
}

#[derive(clap::Args)]
pub(super) struct ChangeArgs {
    /// Show what would be done, and why the rest would stay
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, give each message a line, the chosen ones first
    #[arg(long, requires = "dry_run")]
    messages: bool,
    /// Do not ask first; needed where there is no terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    journals: JournalArgs,
}

impl ChangeArgs {
    pub(super) fn purpose(&self) -> Purpose {
        if self.dry_run { Purpose::Look } else { Purpose::Replay }
    }
}

/// A plan, and what it is for.
pub(super) struct Change<'a> {
    target: &'a Queue,
    pub(super) queue: DeadLetters,
    plan: Plan,
    stop: CancellationToken,
}

/// One message's line in a dry run.
#[derive(Serialize)]
struct Previewed<'a> {
    #[serde(flatten)]
    fate: &'a Fate,
    #[serde(skip_serializing_if = "Option::is_none")]
    repair: Option<&'a Repair>,
}

impl Previewed<'_> {
    fn text(&self) -> String {
        let difference = self.repair.map(|repair| format!("\n{}", wording::repair(repair)));
        wording::fate(self.fate) + &difference.unwrap_or_default()
    }
}

impl<'a> Change<'a> {
    pub(super) async fn open(named: &QueueArgs, target: &'a Queue, plan: Plan) -> Result<Self> {
        let stop = stop_on_signal()?;
        Ok(Self { target, queue: named.within(target, &stop).await?, plan, stop })
    }

    pub(super) async fn make(mut self, args: &ChangeArgs, globals: &Globals) -> Result<Status> {
        let journals = args.journals.open(self.target.aws())?;
        if args.dry_run {
            return self.dry_run(&journals, args.messages, globals).await;
        }
        self.plan.check(&self.queue)?;
        self.plan.who = who_am_i(self.target.aws_identity().or(journals.aws_identity())).await;
        if args.yes {
            return self.run(None, &journals, globals).await;
        }
        let Some(selection) = self.ask(&journals).await? else {
            eprintln!("Nothing was changed.");
            return Ok(Status::Interrupted);
        };
        self.run(Some(selection), &journals, globals).await
    }

    async fn run(&self, selection: Option<Selection>, journals: &Journals, globals: &Globals) -> Result<Status> {
        let (bar, mut acted) = (progress(self.queue.depth()), 0_u64);
        let observe = |fate: &Fate| {
            bar.inc(1);
            if !matches!(fate.disposition, Disposition::Stayed { .. }) {
                acted += 1;
                bar.set_message(format!("{acted} done"));
            }
        };
        let ran = match selection {
            Some(selection) => self.queue.run_selection(selection, journals, observe).await,
            None => self.queue.run(&self.plan, journals, observe).await,
        };
        drop(bar);
        let (report, failure) = match ran {
            Err(Error::CutShort { report, cause }) => (*report, Some(*cause)),
            ran => (ran?, None),
        };
        let printed = globals.output.print(&self.worded(&report, false));
        failure.map_or(printed, |cause| Err(cause.into())).map(|()| status_of(&report))
    }

    async fn dry_run(&self, journals: &Journals, each: bool, globals: &Globals) -> Result<Status> {
        if !each {
            let report = self.preview(journals).await?.report;
            return globals.output.print(&self.worded(&report, true)).map(|()| status_of(&report));
        }
        let (mut listing, mut failure) = (Listing::new(globals.output), None);
        let mut staying = Vec::new();
        let previewed = self.queue.preview(&self.plan, journals, |fate, repair| {
            if matches!(fate.disposition, Disposition::Stayed { .. }) {
                staying.push(fate.clone());
            } else if let Err(error) = listing.add(&Previewed { fate, repair }, Previewed::text) {
                self.stop.cancel();
                failure = Some(error);
            }
        });
        // Each repair has had its own lines.
        let report = RunReport { repairs: Vec::new(), ..previewed.await?.report };
        failure.map_or(Ok(()), Err)?;
        // What a guard keeps back was chosen too.
        staying.sort_by_key(Fate::is_passed_over);
        staying.iter().try_for_each(|fate| listing.add(&Previewed { fate, repair: None }, Previewed::text))?;
        listing.finish(&self.worded(&report, true)).map(|()| status_of(&report))
    }

    async fn preview(&self, journals: &Journals) -> Result<Preview> {
        let bar = progress(self.queue.depth()).with_message("reading");
        Ok(self.queue.preview(&self.plan, journals, |_, _| bar.inc(1)).await?)
    }

    /// Shows the preview, and returns its selection if the user agrees to it.
    async fn ask(&self, journals: &Journals) -> Result<Option<Selection>> {
        if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
            bail!("there is no terminal on which to ask; see what would happen with --dry-run, then give --yes");
        }
        let Preview { report, selection } = self.preview(journals).await?;
        if report.ending == Ending::Interrupted {
            return Ok(None);
        }
        eprint!("{}\nGo ahead? [y/N] ", self.worded(&report, true));
        let answer = self.stop.run_until_cancelled(read_line()).await.flatten().unwrap_or_default();
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes").then_some(selection))
    }

    fn worded<'r>(&'r self, report: &'r RunReport, dry_run: bool) -> WordedReport<'r> {
        WordedReport { report, dry_run, plan: &self.plan, queue: &self.target.name }
    }
}

fn status_of(report: &RunReport) -> Status {
    match report.ending {
        Ending::Interrupted => Status::Interrupted,
        _ if report.needs_attention() => Status::NeedsAttention,
        _ => Status::Done,
    }
}

async fn read_line() -> Option<String> {
    let (sender, line) = oneshot::channel();
    // Not one of the runtime's threads, for which it would wait at exit.
    std::thread::spawn(|| sender.send(std::io::stdin().lines().next()));
    line.await.ok()??.ok()
}
