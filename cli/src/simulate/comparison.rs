//! The two runs, side by side.

use std::fmt::{self, Display};
use std::sync::Arc;

use backstop_driver::terminal::printable;
use backstop_engine::format_duration;
use backstop_sim::{Scenario, Summary};
use serde::Serialize;

use super::chart::Chart;
use crate::output::{Table, count};

#[derive(Serialize)]
pub(super) struct Comparison {
    #[serde(skip)]
    pub(super) scenario: Scenario,
    pub(super) policy: Arc<str>,
    pub(super) backstop: Summary,
    pub(super) plain: Summary,
}

impl Comparison {
    pub(super) fn needs_attention(&self) -> bool {
        let Summary { healthy_dead_letters, healthy_discarded, queued, lost, policy_faults, .. } = self.backstop;
        healthy_dead_letters + healthy_discarded + queued + lost + policy_faults > 0
    }

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scenario { queue, max_receives, traffic, outage, fleet, .. } = &self.scenario;
        let arrival = match traffic.spread.is_zero() {
            true => "at once".into(),
            false => format!("over {}", format_duration(traffic.spread)),
        };
        let receives = max_receives.map_or("no dead-letter queue".into(), |max| format!("maxReceiveCount {max}"));
        let (messages, instances) =
            (count(traffic.messages.into(), "message"), count(fleet.instances.into(), "instance"));
        let kind = if queue.is_fifo() { "FIFO" } else { "standard" };
        let table = if fleet.state_table { "" } else { " with no state table" };
        writeln!(
            f,
            "{messages} {arrival}, {kind} queue, {receives}, {instances}{table}, policy {}",
            printable(&self.policy)
        )?;
        if let Some(outage) = outage {
            let (start, end) = (format_duration(outage.start), format_duration(outage.end()));
            let error = format!("{}: {}", outage.failure.error_type, outage.failure.message);
            let hit = if outage.share < 1.0 {
                format!("{:.0}% of messages fail", outage.share * 100.0)
            } else {
                "every call fails".into()
            };
            writeln!(f, "From {start} to {end}, {hit} with {}", printable(error.trim_end_matches(": ")))?;
        }
        Ok(())
    }

    fn table(&self) -> Table {
        let mut table = Table::new(&["", "Backstop", "Plain SQS"]);
        let has_outage = self.scenario.outage.is_some();
        // A row that is not `always` there is shown only if it has something to say.
        let mut row = |label: &str, always: bool, figure: &dyn Fn(&Summary) -> u64| {
            let (ours, plain) = (figure(&self.backstop), figure(&self.plain));
            if always || ours + plain > 0 {
                table.row(&[&label, &ours, &plain]);
            }
        };
        row("Handled", true, &|run| run.handled);
        row("Dead letters", true, &|run| run.dead_letters);
        row("  not poison", false, &|run| run.healthy_dead_letters);
        row("Discarded", false, &|run| run.discarded);
        row("  not poison", false, &|run| run.healthy_discarded);
        row("Still queued", false, &|run| run.queued);
        row("Lost to retention", false, &|run| run.lost);
        row("Handler calls", true, &|run| run.handler_calls);
        row("  in the outage", has_outage, &|run| run.outage_calls);
        row("Invocations", true, &|run| run.invocations);
        row("SQS requests", true, &|run| run.sqs_requests);
        row("Table requests", false, &|run| run.table_requests);
        row("Healthy messages held", false, &|run| run.healthy_held);
        row("Breaker openings", false, &|run| run.breaker_openings);
        row("Policy faults", false, &|run| run.policy_faults);
        if has_outage {
            let recovery = |run: &Summary| match run.recovery {
                Some(span) => format_duration(span),
                None if run.healthy_dead_letters > 0 => "needs a redrive".into(),
                None => "never".into(),
            };
            table.row(&[&"Time to recover", &recovery(&self.backstop), &recovery(&self.plain)]);
        }
        table.row(&[&"Ended after", &format_duration(self.backstop.finished), &format_duration(self.plain.finished)]);
        table
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)?;
        writeln!(f, "\n{}", self.table())?;
        if !self.backstop.reasons.is_empty() {
            let reasons: Vec<_> = self.backstop.reasons.iter().map(|(reason, n)| format!("{n} {reason}")).collect();
            writeln!(f, "Backstop's dead letters: {}\n", reasons.join(", "))?;
        }
        Chart {
            runs: [("Backstop", &self.backstop), ("Plain SQS", &self.plain)],
            outage: self.scenario.outage.as_ref(),
        }
        .fmt(f)
    }
}
