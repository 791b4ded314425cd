//! `backstop policy test`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use backstop_host::{Cases, Source};

use super::source::{self, POLICY_HELP};
use crate::Globals;
use crate::output::Status;

/// Run a file of cases against a policy
#[derive(clap::Args)]
#[command(after_help = r#"Exits with 3 if a case fails.

A case:
  [[case]]
  name = "a closed ledger is parked"
  error-type = "LedgerClosed"
  expect = { class = "permanent", action = "park" }

Examples:
  backstop policy test policy.wasm cases.toml
  backstop policy test policy.wasm cases.toml --every-rule --junit results.xml"#)]
pub(crate) struct Args {
    #[arg(help = POLICY_HELP)]
    policy: Source,
    /// A TOML file of [[case]] and [[dead-letter]] tables
    cases: PathBuf,
    /// Also write the results here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail unless the cases reach every rule of the policy's own
    #[arg(long)]
    every_rule: bool,
}

pub(super) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let cases = read_cases(&args.cases)?;
    let report = cases.run(&source::open(&args.policy, &globals.aws).await?.policy);
    if let Some(path) = &args.junit {
        let xml = report.junit(&args.cases.to_string_lossy());
        std::fs::write(path, xml).with_context(|| format!("cannot write {}", path.display()))?;
    }
    globals.output.print(&report)?;
    let covered = report.unreached.is_empty() || !args.every_rule;
    Ok(if report.passed() && covered { Status::Done } else { Status::NeedsAttention })
}

pub(super) fn read_cases(path: &Path) -> Result<Cases> {
    Cases::from_file(path).with_context(|| format!("cannot read the cases in {}", path.display()))
}
