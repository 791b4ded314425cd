//! `backstop dlq list`.

use std::fmt;
use std::ops::ControlFlow;

use anyhow::Result;
use backstop_dlq::wording::{clipped, gaps, or_no_error, time};
use backstop_dlq::{Coverage, Filter, JudgedCause, Letter, UnreadBodies};
use backstop_engine::{Body, Class, Reason, Timestamp};
use serde::Serialize;

use super::filter::FilterArgs;
use super::listing::Listing;
use super::queue::{QueueArgs, status_of};
use crate::Globals;
use crate::output::{Status, count};

/// List dead letters, one on each line, without their bodies
#[derive(clap::Args)]
#[command(after_help = "\
Each line has the first id, the time of arrival in UTC, the class, the rule and the error.
Exits with 3 if some messages could not be seen.

Examples:
  backstop dlq list orders --error LedgerClosed
  backstop dlq list orders --field customer.id=7 --all --json")]
pub(crate) struct Args {
    #[command(flatten)]
    queue: QueueArgs,
    /// Stop after this many
    #[arg(long, value_name = "COUNT", default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    message_id: &'a str,
    arrived_at: Timestamp,
    source: Option<&'a str>,
    group: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a Body>,
    cause: String,
    class: Class,
    rule: &'a str,
    reason: Option<Reason>,
    error: String,
    redrives: u32,
}

impl<'a> Row<'a> {
    fn of(letter: &'a Letter) -> Self {
        Self {
            id: letter.id(),
            message_id: &letter.delivery.id,
            arrived_at: letter.arrived_at(),
            source: letter.source(),
            group: letter.content().group.as_deref(),
            key: letter.content().key.as_ref(),
            cause: JudgedCause::of(letter).id(),
            class: letter.class(),
            rule: letter.rule(),
            reason: letter.reason(),
            error: letter.error().map(|error| format!("{}: {}", error.error_type, error.message)).unwrap_or_default(),
            redrives: letter.redrives(),
        }
    }

    fn text(&self) -> String {
        let (id, rule) = (clipped(self.id, 128), clipped(self.rule, 20));
        let error = clipped(&or_no_error(&self.error, self.reason), 100);
        format!("{id}  {}  {:<9}  {rule:<20}  {error}", time(self.arrived_at), self.class)
    }
}

#[derive(Serialize)]
struct Listed {
    listed: u64,
    /// Whether the limit left some out.
    more: bool,
    coverage: Coverage,
    #[serde(skip_serializing_if = "UnreadBodies::is_empty")]
    unread_bodies: UnreadBodies,
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.more { "; there are more, which --all shows" } else { "" };
        writeln!(f, "{}{more}", count(self.listed, "dead letter"))?;
        write!(f, "{}", self.unread_bodies)?;
        f.write_str(&gaps(&self.coverage).unwrap_or_default())
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let queue = args.queue.open(globals).await?;
    let (filter, began) = (Filter::from(args.filter), queue.now());
    let (mut listing, mut more) = (Listing::new(globals.output), false);
    let mut unread_bodies = UnreadBodies::default();
    let scan = queue.scan(|letter| {
        if unread_bodies.note(filter.examine(&letter, began)) {
            more = !args.all && listing.len() == args.limit;
            if more {
                return anyhow::Ok(ControlFlow::Break(()));
            }
            listing.add(&Row::of(&letter), Row::text)?;
        }
        Ok(ControlFlow::Continue(()))
    });
    let coverage = scan.await?;
    let listed = listing.len();
    listing.finish(&Listed { listed, more, coverage, unread_bodies })?;
    Ok(status_of(&coverage))
}
