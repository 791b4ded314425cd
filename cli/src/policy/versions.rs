//! `backstop policy history` and `rollback`, and what they share with `publish`.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use backstop_aws::Aws;
use backstop_driver::Clock;
use backstop_driver::terminal::printable;
use backstop_host::{Change, Current, Location, Origin, Release, Releases};
use serde::Serialize;

use super::source::loader;
use crate::Globals;
use crate::output::{Status, Table, count};

pub(super) const LOCATION_HELP: &str = "Where consumers read their policy: an s3:// URL or a path";

/// List who published which version, and when
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if the location does not hold the last release.

Example:
  backstop policy history s3://acme-policies/orders.wasm")]
pub(crate) struct HistoryArgs {
    #[arg(help = LOCATION_HELP, env = "BACKSTOP_POLICY")]
    location: Location,
}

/// Make an earlier version live again
#[derive(clap::Args)]
#[command(after_help = "\
Each rollback goes one release further back.

Examples:
  backstop policy rollback s3://acme-policies/orders.wasm
  backstop policy rollback s3://acme-policies/orders.wasm --to 4")]
pub(crate) struct RollbackArgs {
    #[arg(help = LOCATION_HELP, env = "BACKSTOP_POLICY")]
    location: Location,
    /// A release's number, version or hash [default: the one before the last good one]
    #[arg(long, value_name = "RELEASE")]
    to: Option<String>,
    #[command(flatten)]
    change: ChangeArgs,
}

#[derive(clap::Args)]
pub(super) struct ChangeArgs {
    /// Why, for the history
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Who, for the history [default: your AWS identity, or for a path your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Go ahead only if this version or hash is the live one
    #[arg(long, value_name = "VERSION")]
    replaces: Option<String>,
    /// Go ahead though the live policy is signed and this one has another key, or none
    #[arg(long)]
    change_signer: bool,
}

impl ChangeArgs {
    pub(super) async fn read(self, location: &Location, globals: &Globals) -> Change {
        let by = match (self.by, location) {
            (None, Location::S3 { .. }) => caller_identity(&globals.aws).await,
            (by, _) => by,
        };
        Change {
            by: by
                .or_else(|| std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).ok())
                .unwrap_or_else(|| "unknown".into()),
            at: Clock::default().now(),
            note: self.note.unwrap_or_default(),
            replaces: self.replaces,
            change_signer: self.change_signer,
        }
    }
}

/// None if STS does not answer, which must not hold up a fix.
async fn caller_identity(aws: &Aws) -> Option<String> {
    let request = aws_sdk_sts::Client::new(aws.config().await).get_caller_identity().send();
    tokio::time::timeout(Duration::from_secs(5), request).await.ok()?.ok()?.arn
}

pub(super) async fn open_releases(location: &Location, globals: &Globals) -> Result<Releases> {
    Ok(Releases::open(location.clone(), globals.aws.clone(), loader()).await?)
}

#[derive(Serialize)]
struct History<'a> {
    location: String,
    /// The version that the location holds.
    live: Option<&'a str>,
    /// Why that is not the last release.
    problem: Option<String>,
    releases: &'a [Release],
}

/// The result of a publish or a rollback.
#[derive(Serialize)]
pub(super) struct Changed {
    pub(super) location: String,
    /// None if it was live already.
    pub(super) release: Option<Release>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cases_passed: Option<usize>,
}

pub(super) async fn history(args: HistoryArgs, globals: &Globals) -> Result<Status> {
    let opened = open_releases(&args.location, globals).await?;
    let (location, releases) = (args.location.to_string(), opened.history());
    let cure = releases.last().map_or(String::new(), |last| {
        format!("\nConsumers that start now cannot load it. `backstop policy rollback --to {}` mends it.", last.number)
    });
    let (live, problem) = match opened.current() {
        Current::Recorded => (releases.last().map(|last| &*last.policy), None),
        Current::Unrecorded(version) => {
            (Some(&**version), Some(format!("{location} holds {version}, which was not put there by a publish.")))
        }
        Current::Missing => (None, Some(format!("There is nothing at {location}.{cure}"))),
        Current::Broken(error) => (None, Some(format!("{location} is broken: {error}.{cure}"))),
    };
    let status = if problem.is_some() { Status::NeedsAttention } else { Status::Done };
    globals.output.print(&History { location, live, problem, releases })?;
    Ok(status)
}

pub(super) async fn rollback(args: RollbackArgs, globals: &Globals) -> Result<Status> {
    let releases = open_releases(&args.location, globals).await?;
    let release = releases.rollback(args.to.as_deref(), &args.change.read(&args.location, globals).await).await?;
    globals.output.print(&Changed { location: args.location.to_string(), release, cases_passed: None })?;
    Ok(Status::Done)
}

impl fmt::Display for History<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(&["Release", "Policy", "When", "Who", "What", "Note"]);
        for release in self.releases.iter().rev() {
            let mut what = match release.origin {
                Origin::Published => "published".into(),
                Origin::Restores(number) => format!("rolled back to {number}"),
                Origin::Found => "found in place".into(),
            };
            what.extend(release.signer.as_ref().map(|_| ", signed"));
            what.extend((self.problem.is_none() && release.number == self.releases.len()).then_some(", live"));
            table.row(&[&release.number, &release.policy, &release.at, &release.by, &what, &release.note]);
        }
        if !self.releases.is_empty() {
            write!(f, "{table}")?;
        }
        self.problem.iter().try_for_each(|problem| writeln!(f, "{problem}"))
    }
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cases_passed {
            Some(0) => writeln!(f, "No cases were run.")?,
            Some(cases) => writeln!(f, "{} passed.", count(cases as u64, "case"))?,
            None => {}
        }
        let Some(Release { number, policy, origin, .. }) = &self.release else {
            return writeln!(f, "That version is live at {} already.", self.location);
        };
        match origin {
            Origin::Restores(earlier) => write!(f, "Rolled back to release {earlier}, {},", printable(policy))?,
            _ => write!(f, "Published {}", printable(policy))?,
        }
        writeln!(f, " as release {number} at {}.", self.location)
    }
}
