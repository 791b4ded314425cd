//! What every command that changes a dead-letter queue does: preview, confirm, run and report.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use backstop_dlq::{DeadLetters, Ending, Error, Journals, Outcome, Plan, Report, Stop};
use backstop_queue::Aws;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::listing::Listing;
use super::report::Shown;
use super::words;
use crate::Globals;
use crate::output::{Status, progress};
use crate::target::Target;

const IDENTITY_LIMIT: Duration = Duration::from_secs(3);
const STOP_CHECK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct JournalArgs {
    /// The folder of journals [default: ~/.local/state/backstop/journals]
    #[arg(long, value_name = "FOLDER", env = "BACKSTOP_JOURNALS", hide_env_values = true)]
    journals: Option<PathBuf>,
}

impl JournalArgs {
    pub(super) fn open(&self) -> Journals {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let state = state.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".local/state"));
        Journals::new(self.journals.clone().unwrap_or_else(|| state.join("backstop/journals")))
    }
}

#[derive(clap::Args)]
pub(super) struct ChangeArgs {
    /// Show what would be done, and why the rest would stay
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, give each message a line
    #[arg(long, requires = "dry_run")]
    messages: bool,
    /// Do not ask first; needed where there is no terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    journals: JournalArgs,
}

/// A plan, and what it is for.
pub(super) struct Change<'a> {
    /// The QUEUE argument.
    pub(super) name: &'a str,
    pub(super) target: &'a Target,
    pub(super) queue: DeadLetters,
    pub(super) plan: Plan,
}

impl Change<'_> {
    pub(super) async fn make(mut self, args: &ChangeArgs, globals: &Globals) -> Result<Status> {
        let journals = args.journals.open();
        if args.dry_run {
            return self.dry_run(&journals, args.messages, globals).await;
        }
        self.plan.check(&self.queue)?;
        if !args.yes && !self.is_confirmed(&journals).await? {
            eprintln!("Nothing was changed.");
            return Ok(Status::Interrupted);
        }
        self.plan.who = who(self.target, &globals.aws).await;
        let (bar, mut acted) = (progress(Some(self.queue.info().depth.total())), 0_u64);
        let ran = self.queue.run(&self.plan, &journals, |fate| {
            bar.inc(1);
            if !matches!(fate.outcome, Outcome::Stayed { .. }) {
                acted += 1;
                bar.set_message(format!("{acted} done"));
            }
        });
        let ran = ran.await;
        drop(bar);
        let (report, failure) = match ran {
            Err(Error::CutShort { report, cause }) => (*report, Some(*cause)),
            ran => (ran?, None),
        };
        let printed = globals.output.print(&self.shown(&report, false));
        failure.map_or(printed, |cause| Err(cause.into())).map(|()| status_of(&report))
    }

    async fn dry_run(&self, journals: &Journals, each: bool, globals: &Globals) -> Result<Status> {
        if !each {
            let report = self.preview(journals).await?;
            return globals.output.print(&self.shown(&report, true)).map(|()| status_of(&report));
        }
        let (mut listing, mut failure) = (Listing::new(globals.output), None);
        let previewed = self.queue.preview(&self.plan, journals, |fate| {
            if let Err(error) = listing.add(fate, words::fate) {
                self.queue.stop().request();
                failure = Some(error);
            }
        });
        let report = previewed.await?;
        failure.map_or_else(|| listing.finish(&self.shown(&report, true)), Err).map(|()| status_of(&report))
    }

    async fn preview(&self, journals: &Journals) -> Result<Report> {
        let bar = progress(Some(self.queue.info().depth.total())).with_message("reading");
        Ok(self.queue.preview(&self.plan, journals, |_| bar.inc(1)).await?)
    }

    async fn is_confirmed(&self, journals: &Journals) -> Result<bool> {
        if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
            bail!("there is no terminal on which to ask; see what would happen with --dry-run, then give --yes");
        }
        let report = self.preview(journals).await?;
        if report.ending == Ending::Interrupted {
            return Ok(false);
        }
        eprint!("{}\nGo ahead? [y/N] ", self.shown(&report, true));
        let answer = read_answer(&self.queue.stop()).await;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    fn shown<'a>(&'a self, report: &'a Report, dry_run: bool) -> Shown<'a> {
        Shown { report, dry_run, plan: &self.plan, name: self.name }
    }
}

fn status_of(report: &Report) -> Status {
    match report.ending {
        Ending::Interrupted => Status::Interrupted,
        _ if report.needs_attention() => Status::NeedsAttention,
        _ => Status::Done,
    }
}

/// A line from the terminal, or nothing after Ctrl-C.
async fn read_answer(stop: &Stop) -> String {
    let (sender, mut answer) = oneshot::channel();
    // Not one of the runtime's threads, for which it would wait at exit.
    std::thread::spawn(|| sender.send(std::io::stdin().lines().next()));
    while !stop.is_requested() {
        if let Ok(line) = timeout(STOP_CHECK, &mut answer).await {
            return line.ok().flatten().and_then(Result::ok).unwrap_or_default();
        }
    }
    String::new()
}

/// The local user and host and, on SQS, the AWS identity.
async fn who(target: &Target, aws: &Aws) -> String {
    let ask = |program, flag| {
        let answer = std::process::Command::new(program).arg(flag).output().ok().filter(|out| out.status.success());
        answer.map_or("unknown".into(), |out| String::from_utf8_lossy(&out.stdout).trim().to_owned())
    };
    let local = format!("{}@{}", ask("id", "-un"), ask("uname", "-n"));
    if target.embedded.is_some() {
        return local;
    }
    let sts = aws_sdk_sts::Client::new(target.regional(aws).await.config().await);
    let identity = timeout(IDENTITY_LIMIT, sts.get_caller_identity().send()).await;
    match identity.ok().and_then(|answer| answer.ok()?.arn) {
        Some(arn) => format!("{local} as {arn}"),
        None => format!("{local} (STS did not give the AWS identity)"),
    }
}
