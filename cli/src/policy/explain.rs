//! `backstop policy explain`.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use backstop_engine::{Attribute, Case, Class, Failure, InnerError, Stage, format_duration, parse_duration};
use backstop_host::{Answer, MAX_FUEL, Scenario, Step, millis, schedule};
use serde::Serialize;

use super::source::OptionalPolicy;
use crate::Globals;
use crate::input::name_and_value;
use crate::output::{Status, Table};

/// Show the verdict on one error, the rule behind it, its fuel and the whole retry schedule
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("error").required(true).multiple(true),
    after_help = r#"Examples:
  backstop policy explain --error-type TimeoutError
  backstop policy explain policy.wasm --status 429 --retry-after 90s
  backstop policy explain policy.wasm --message "ledger closed" --body '{"tier":"gold"}' --attempts 3"#
)]
pub(crate) struct Args {
    #[command(flatten)]
    policy: OptionalPolicy,

    /// The error's type, such as KeyError
    #[arg(long, value_name = "TYPE", group = "error", help_heading = "The error")]
    error_type: Option<String>,
    /// The error's text
    #[arg(long, value_name = "TEXT", group = "error", help_heading = "The error", allow_hyphen_values = true)]
    message: Option<String>,
    /// An AWS error code, SQLSTATE, errno name or gRPC status
    #[arg(long, group = "error", help_heading = "The error")]
    code: Option<String>,
    /// The HTTP status
    #[arg(long, group = "error", help_heading = "The error")]
    status: Option<u16>,
    /// The text of an error beneath it; may be repeated, outermost first
    #[arg(long, value_name = "TEXT", group = "error", help_heading = "The error")]
    cause: Vec<String>,
    /// The error's stack trace
    #[arg(long, value_name = "TEXT", group = "error", help_heading = "The error")]
    stack: Option<String>,
    /// Where the work stopped: decode, handle, crash, timeout or store [default: handle]
    #[arg(long, group = "error", help_heading = "The error")]
    stage: Option<Stage>,
    /// The class that the handler stated
    #[arg(long, value_name = "CLASS", group = "error", help_heading = "The error")]
    stated_class: Option<Class>,
    /// How long the dependency asked callers to wait
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "The error")]
    retry_after: Option<Duration>,

    /// Its body [default: {}]
    #[arg(long, help_heading = "The message")]
    body: Option<String>,
    /// One of its attributes; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value, help_heading = "The message")]
    attribute: Vec<(String, String)>,
    /// Its queue [default: test]
    #[arg(long, help_heading = "The message")]
    queue: Option<String>,
    /// Its group
    #[arg(long, help_heading = "The message")]
    group: Option<String>,
    /// Which attempt failed
    #[arg(long, value_name = "NUMBER", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..), help_heading = "The message")]
    attempts: u32,
    /// The time since it was sent
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration, help_heading = "The message")]
    age: Duration,
    /// The time since it was first received
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration, help_heading = "The message")]
    failing_for: Duration,
}

impl Args {
    fn case(self) -> Case {
        let mut scenario = Scenario::default();
        scenario.failure = Failure {
            code: self.code,
            status: self.status,
            causes: self.cause.into_iter().map(|message| InnerError { message, ..InnerError::default() }).collect(),
            stage: self.stage.unwrap_or_default(),
            retry_after_ms: self.retry_after.map(millis),
            stated_class: self.stated_class,
            stack: self.stack.unwrap_or_default(),
            ..Failure::new(self.error_type.unwrap_or_default(), self.message.unwrap_or_default())
        };
        scenario.content.body = self.body.map_or(scenario.content.body, Into::into);
        scenario
            .content
            .attributes
            .extend(self.attribute.into_iter().map(|(name, text)| (name, Attribute::text(text))));
        scenario.content.group = self.group;
        scenario.queue = self.queue.unwrap_or(scenario.queue);
        scenario.history.attempts = self.attempts;
        scenario.history.age_ms = millis(self.age);
        scenario.history.failing_for_ms = millis(self.failing_for);
        scenario.case()
    }
}

#[derive(Serialize)]
struct Explanation {
    policy: String,
    verdict: Answer,
    left_to_stock: bool,
    fuel: u64,
    memory_bytes: usize,
    schedule: Vec<Row>,
    gives_up: bool,
}

#[derive(Serialize)]
struct Row {
    attempt: u32,
    at_ms: u32,
    #[serde(flatten)]
    verdict: Answer,
}

pub(super) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let policy = args.policy.open(&globals.aws).await?.policy;
    let (case, mut session) = (args.case(), policy.session());
    let verdict = session.classify(&case).context("there is no verdict, so the message would be retried")?;
    let steps = schedule(&policy, &case).context("there is no verdict on a later attempt")?;
    let usage = session.usage();
    let row = |step: Step| Row { attempt: step.attempt, at_ms: millis(step.at), verdict: step.verdict.into() };
    globals.output.print(&Explanation {
        policy: policy.version().to_string(),
        verdict: verdict.into(),
        left_to_stock: usage.left_to_stock,
        fuel: usage.fuel,
        memory_bytes: usage.memory_bytes,
        gives_up: steps.last().is_some_and(Step::gives_up),
        schedule: steps.into_iter().map(row).collect(),
    })?;
    Ok(Status::Done)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by_stock = if self.left_to_stock { ", which left this to the stock rules" } else { "" };
        writeln!(f, "Policy   {}{by_stock}", self.policy)?;
        writeln!(f, "Verdict  {}", self.verdict)?;
        writeln!(f, "Cost     {} of {MAX_FUEL} fuel, {} KiB of memory", self.fuel, self.memory_bytes >> 10)?;
        if self.schedule.len() == 1 && self.gives_up {
            return Ok(());
        }

        // Each attempt is shown by its last step; those before it are quick retries.
        let attempts: Vec<_> = self.schedule.chunk_by(|a, b| a.attempt == b.attempt).map(describe).collect();
        let mut table = Table::new(&["Attempt", "Fails at", "Then"]);
        for alike in attempts.chunk_by(|(_, a), (_, b)| a == b) {
            let ((first, then), (last, _)) = (&alike[0], &alike[alike.len() - 1]);
            let numbers = match alike.len() {
                1 => first.attempt.to_string(),
                _ => format!("{}-{}", first.attempt, last.attempt),
            };
            table.row(&[&numbers, &format_duration(Duration::from_millis(first.at_ms.into())), then]);
        }
        write!(f, "\nIf it keeps failing (before jitter and the operator's ceilings):\n{table}")?;
        if !self.gives_up {
            writeln!(
                f,
                "The policy has not given up by then; BACKSTOP_MAX_ATTEMPTS or retention would park the message."
            )?;
        }
        Ok(())
    }
}

/// The last of one attempt's steps, and what they come to.
fn describe(steps: &[Row]) -> (&Row, String) {
    let last = &steps[steps.len() - 1];
    let quick = match steps.len() - 1 {
        0 => String::new(),
        1 => "a quick retry, then ".into(),
        retries => format!("{retries} quick retries, then "),
    };
    (last, format!("{quick}{}", last.verdict))
}
