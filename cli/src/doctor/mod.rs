//! `backstop doctor`: names each setting that loses or wrongly parks messages.

mod facts;
mod function;
mod function_checks;
mod install_checks;
mod invoke;
mod queue_checks;
mod retries;

use std::fmt;

use anyhow::Result;
use backstop_driver::terminal::printable;
use backstop_driver::{Checkup, Finding, Level, Needs, Unread};
use backstop_host::{Policy, Source};
use backstop_lambda::adapter::{CheckReport, Reach};
use backstop_queue::Queue;
use serde::Serialize;

use self::facts::Facts;
use crate::Globals;
use crate::each_queue::report_on_each;
use crate::output::{Status, count};
use crate::policy::source;
use crate::target::QUEUE_HELP;

/// Find the settings that lose or wrongly park messages
///
/// It reads the queue, its dead-letter queue, its mappings, their functions and the alarms, and changes nothing.
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if it finds a problem or a warning, or could not read something.
Exits with 1 if a queue could not be checked at all. The others are still checked.

Examples:
  backstop doctor orders
  backstop doctor orders payments refunds
  backstop doctor orders --invoke
  backstop doctor orders.fifo --policy rules.toml --error-type LedgerClosed")]
pub(crate) struct Args {
    #[arg(help = QUEUE_HELP, value_name = "QUEUE", required = true)]
    queues: Vec<String>,
    /// The policy to hold against maxReceiveCount [default: the function's, if it is in S3, or else stock]
    #[arg(long)]
    policy: Option<Source>,
    /// Also ask the policy how long it retries this type of error; may be repeated
    #[arg(long, value_name = "TYPE")]
    error_type: Vec<String>,
    /// Have each function that runs on Backstop report what it can reach; its handler does not run
    #[arg(long)]
    invoke: bool,
    /// Vouch that the functions have this release or a later one, as their settings cannot show for Rust or an image
    #[arg(long, requires = "invoke")]
    assume_backstop: bool,
}

/// A function's answer to the check event.
#[derive(Serialize)]
struct Checked {
    function: String,
    #[serde(flatten)]
    report: CheckReport,
}

#[derive(Default, Serialize)]
struct Diagnosis {
    queue: String,
    findings: Vec<Finding>,
    unread: Vec<Unread>,
    checked: Vec<Checked>,
}

impl Diagnosis {
    fn add(&mut self, level: Level, check: &'static str, found: impl Into<String>, cure: impl Into<String>) {
        let finding = Finding { level, check, found: found.into(), cure: cure.into() };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    /// The answer, or None with a record of why there is none.
    fn read<T>(&mut self, what: impl Into<String>, answer: Result<T, impl fmt::Display>) -> Option<T> {
        answer.map_err(|why| self.unread.push(Unread { what: what.into(), why: format!("{why:#}") })).ok()
    }

    fn report_of(&self, function: &str) -> Option<&CheckReport> {
        self.checked.iter().find(|checked| checked.function == function).map(|checked| &checked.report)
    }

    fn number_of(&self, level: Level) -> u64 {
        self.findings.iter().filter(|finding| finding.level == level).count() as u64
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { level, check, found, cure } in &self.findings {
            writeln!(f, "{level:?} ({check}): {}\n  Cure: {}\n", printable(found), printable(cure))?;
        }
        for Unread { what, why } in &self.unread {
            writeln!(f, "Not read: {}\n  {}\n", printable(what), printable(why))?;
        }
        for Checked { function, report } in &self.checked {
            let reached = report.parts.iter().filter(|part| part.reach == Reach::Ok).count();
            let (function, release, tried) = (printable(function), printable(&report.release), report.parts.len());
            writeln!(
                f,
                "{function} runs Backstop {release}, and reached {reached} of the {tried} things that it tried.\n"
            )?;
        }
        let (problems, warnings) = (self.number_of(Level::Problem), self.number_of(Level::Warning));
        write!(f, "{}: {}, {}", printable(&self.queue), count(problems, "problem"), count(warnings, "warning"))?;
        if !self.unread.is_empty() {
            write!(f, ", {} not read", count(self.unread.len() as u64, "thing"))?;
        }
        Ok(())
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    report_on_each(&args.queues, globals, |queue| diagnose(queue, &args, globals)).await
}

async fn diagnose(queue: &str, args: &Args, globals: &Globals) -> Result<(Diagnosis, Status)> {
    let target = Queue::open(queue, &globals.aws).await?;
    let mut diagnosis = Diagnosis { queue: target.name.clone(), ..Diagnosis::default() };
    let given_policy = match &args.policy {
        Some(policy) => Some(source::open(policy, target.aws()).await?.policy),
        None => None,
    };
    // Where there are functions, each has a policy and settings of its own.
    let needs = match target.has_mappings() {
        true => Ok(Needs::default()),
        false => retries::needs_of_worker(&target, given_policy.as_ref(), &args.error_type).await,
    };
    match target.broker.diagnose(&target.info, needs.as_ref().unwrap_or(&Needs::default())).await {
        Some(Checkup { findings, unread }) => {
            (diagnosis.findings, diagnosis.unread) = (findings, unread);
            diagnosis.read("the policy's retries", needs);
        }
        None => check_redrive_setup(queue, &target, given_policy, args, &mut diagnosis).await?,
    }

    diagnosis.findings.sort_by_key(|finding| finding.level);
    let sound = diagnosis.unread.is_empty() && diagnosis.findings.iter().all(|finding| finding.level == Level::Note);
    Ok((diagnosis, if sound { Status::Done } else { Status::NeedsAttention }))
}

/// Checks a queue that has a redrive policy, with any functions and alarms.
async fn check_redrive_setup(
    given_name: &str,
    target: &Queue,
    policy: Option<Policy>,
    args: &Args,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let aws = target.aws();
    let facts = Facts::gather(given_name, target, aws, diagnosis).await?;
    for consumer in facts.consumers.iter().flatten().filter(|_| args.invoke) {
        invoke::check(&facts.queue.id, consumer, args.assume_backstop, aws, diagnosis).await;
    }
    queue_checks::check(&facts, diagnosis);
    function_checks::check(&facts, diagnosis);
    retries::check(&facts, policy, args, aws, diagnosis).await
}
