//! `backstop policy publish`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use backstop_engine::Settings;
use backstop_host::{Location, Policy, Source};
use backstop_sim::{Backstop, Scenario, simulate};

use super::source::{self, Opened, POLICY_HELP};
use super::versions::{ChangeArgs, Changed, LOCATION_HELP, open_releases};
use super::{keys, test};
use crate::Globals;
use crate::output::Status;

/// The guard lets a few messages through to the dead-letter queue, whatever a policy says.
const MOST_GIVEN_UP: u64 = 50;

/// Check a policy, run its cases and a simulated outage, and make it live
#[derive(clap::Args)]
#[command(after_help = "\
Nothing changes if a check or a case fails, or if someone else publishes meanwhile.

Examples:
  backstop policy publish policy.wasm s3://acme-policies/orders.wasm --note \"park closed ledgers\"
  backstop policy publish policy.wasm live/orders.wasm --replaces 3fa2c1d09b7e --sign-with policy.key")]
pub(crate) struct Args {
    #[arg(help = POLICY_HELP)]
    policy: Source,
    #[arg(help = LOCATION_HELP, env = "BACKSTOP_POLICY")]
    location: Location,
    /// The cases that it must pass [default: cases.toml beside the policy, if there is one]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Do not run cases.toml
    #[arg(long, conflicts_with = "cases")]
    no_cases: bool,
    /// Publish it even if it would drain the queue in the standard outage
    #[arg(long)]
    allow_drain: bool,
    /// Sign it with the secret key in this file
    #[arg(long, value_name = "FILE")]
    sign_with: Option<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Args {
    fn cases_file(&self) -> Option<PathBuf> {
        let beside = match &self.policy {
            Source::At(Location::File(path)) if !self.no_cases => Some(path.with_file_name("cases.toml")),
            _ => None,
        };
        self.cases.clone().or(beside.filter(|path| path.exists()))
    }
}

pub(super) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let key = args.sign_with.as_deref().map(keys::read_key).transpose()?;
    let cases = args.cases_file().as_deref().map(test::read_cases).transpose()?;
    // Opened before the slow checks, so that a publish by someone else during them is noticed.
    let releases = open_releases(&args.location, globals).await?;
    let Opened { mut wasm, policy } = source::open(&args.policy, &globals.aws).await?;

    let report = cases.map(|cases| cases.run(&policy));
    if let Some(report) = report.as_ref().filter(|report| !report.passed()) {
        bail!("nothing was published, because cases failed\n\n{report}");
    }
    if !args.allow_drain {
        refuse_if_it_drains(&policy).await?;
    }
    if let Some(key) = key {
        wasm = key.sign(&wasm)?;
    }
    let release = releases.publish(&wasm, &policy, &args.change.read(&args.location, globals).await).await?;
    let cases_passed = Some(report.map_or(0, |report| report.cases.len()));
    globals.output.print(&Changed { location: args.location.to_string(), release, cases_passed })?;
    Ok(Status::Done)
}

/// Plays the outage that `backstop simulate` plays with no options.
async fn refuse_if_it_drains(policy: &Policy) -> Result<()> {
    let consumer = Backstop { policies: Arc::new(policy.clone()), settings: Settings::default() };
    let scenario = Scenario::default();
    let messages = scenario.traffic.messages;
    let run = tokio::task::spawn_blocking(move || simulate(&scenario, &consumer)).await?;
    let given_up = run.healthy_dead_letters + run.healthy_discarded + run.lost;
    if given_up > MOST_GIVEN_UP {
        bail!(
            "nothing was published: in a 30-minute outage, this policy gives up on {given_up} of {messages} healthy messages. \
             Look for a rule that sets sign-of-outage = false, and see it happen with `backstop simulate --policy`. \
             To publish it all the same, add --allow-drain"
        );
    }
    Ok(())
}
