//! What a run did, or would do, for people.

use std::fmt;

use backstop_driver::terminal::printable;
use serde::Serialize;

use super::{count, gaps, repair, shell_word, why};
use crate::{Ending, Plan, RunReport, Tally, Task, queue_name};

const MOST_KEYS: usize = 10;

/// A report that displays as text, with what to do next.
#[derive(Serialize)]
pub struct WordedReport<'a> {
    /// Whether it is of a preview.
    pub dry_run: bool,
    /// The report.
    #[serde(flatten)]
    pub report: &'a RunReport,
    /// The plan that it reports on.
    #[serde(skip)]
    pub plan: &'a Plan,
    /// The queue as the user named it, for commands that are suggested.
    #[serde(skip)]
    pub queue: &'a str,
}

impl fmt::Display for WordedReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (report, run) = (self.report, self.report.run.as_deref().unwrap_or_default());
        match (report.resumed, self.dry_run) {
            (true, true) => writeln!(f, "This would resume the run {run}, whose work so far is counted here.")?,
            (true, false) => writeln!(f, "Resumed the run {run}, whose earlier work is counted here.")?,
            (false, _) => {}
        }
        write_tally(f, &report.tally, matches!(self.plan.task, Task::Redrive(_)), self.dry_run)?;
        if self.dry_run {
            self.write_consequences(f)?
        } else {
            self.write_export(f)?
        }
        if report.missed_since_preview > 0 {
            writeln!(f, "Shown before you agreed, but gone, hidden or changed since: {}", report.missed_since_preview)?;
        }
        if report.not_found > 0 {
            writeln!(f, "Not found, so cleared before, expired or hidden: {}", count(report.not_found, "original"))?;
        }
        if let keys @ [_, ..] = &report.keys_still_parked[..] {
            let named = keys[..keys.len().min(MOST_KEYS)].join(", ");
            writeln!(f, "Not seen to clear: {} ({}).", count(keys.len() as u64, "parked group"), printable(&named))?;
            writeln!(f, "Once the consumer has caught up, redrive with --reason follows for any newer messages.")?;
        }
        if let Some(gaps) = gaps(&report.coverage) {
            writeln!(f, "{gaps}")?;
        }
        if self.dry_run { Ok(()) } else { self.next_steps(f, run) }
    }
}

impl WordedReport<'_> {
    fn write_consequences(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunReport { repairs, tally, kept, .. } = self.report;
        for sample in repairs {
            writeln!(f, "Would repair {}\n{}", printable(&sample.id), repair(sample))?;
        }
        if !repairs.is_empty() && tally.repaired > repairs.len() as u64 {
            writeln!(f, "--dry-run --messages shows every repair.")?;
        }
        if *kept > 0 {
            writeln!(f, "Would keep {} on the dead-letter queue.", count(*kept, "original"))?;
        }
        if tally.followers > 0 {
            writeln!(f, "Any other followers in those groups would go too.")?;
        }
        Ok(())
    }

    fn write_export(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunReport { tally, exported, ending, kept, .. } = self.report;
        let meant = tally.deleted + tally.repaired.saturating_sub(*kept);
        let Some(path) = self.plan.export.as_ref().filter(|_| meant > 0) else { return Ok(()) };
        if *exported < meant && *ending == Ending::Finished {
            let file = path.display();
            return writeln!(
                f,
                "{file} holds {exported} of the {meant}: what was saved there before has been taken away."
            );
        }
        writeln!(
            f,
            "What was {} is in {}.",
            if tally.repaired > 0 { "replaced or deleted" } else { "deleted" },
            path.display()
        )
    }

    fn next_steps(&self, f: &mut fmt::Formatter<'_>, run: &str) -> fmt::Result {
        let report = self.report;
        match report.ending {
            Ending::Finished | Ending::Waiting => {}
            Ending::ComingBack if report.came_back > 0 => writeln!(
                f,
                "Stopped, because what was replayed keeps coming back: at least {} so far. Is the cause mended?",
                report.came_back
            )?,
            Ending::ComingBack => writeln!(
                f,
                "Stopped, because the dead-letter queue fills as it is drained. Is the cause mended? If the \
                 new dead letters are unrelated, give --max-returns 100."
            )?,
            Ending::Interrupted | Ending::Failed => writeln!(f, "Not finished. The same command resumes this run.")?,
        }
        if report.kept > 0 {
            let which = if report.kept < report.tally.replayed { " of the repaired messages" } else { "" };
            let export = if report.tally.repaired > 0 { " --export originals.jsonl" } else { "" };
            let queue = shell_word(self.queue);
            writeln!(f, "The originals{which} are kept. To delete them: backstop dlq clear {queue} {run}{export}")?;
        }
        writeln!(f, "Journal: backstop dlq audit {run}")
    }
}

/// Writes the counts of a run. `redrive` says which to give when nothing was done.
pub fn write_tally(f: &mut fmt::Formatter<'_>, tally: &Tally, redrive: bool, would: bool) -> fmt::Result {
    let stayed: u64 = tally.stayed.iter().map(|stayed| stayed.count).sum();
    let width = stayed.max(tally.replayed).to_string().len() + 2;
    if redrive {
        writeln!(f, "{} {}", if would { "Would replay" } else { "Replayed" }, count(tally.replayed, "dead letter"))?;
    }
    for (queue, count) in &tally.destinations {
        writeln!(f, "{count:>width$}  to {}", printable(queue_name(queue)))?;
    }
    for (count, what) in [(tally.repaired, "with repaired bodies"), (tally.followers, "as followers in parked groups")]
    {
        if count > 0 {
            writeln!(f, "{count:>width$}  of them {what}")?;
        }
    }
    if !redrive || tally.deleted > 0 {
        // Until the queue confirms a delete, it is only meant.
        let deleted = if would { tally.deleted } else { tally.deleted.min(tally.removed) };
        writeln!(f, "{} {}", if would { "Would delete" } else { "Deleted" }, count(deleted, "dead letter"))?;
    }
    if stayed > 0 {
        writeln!(f, "{} {stayed}", if would { "Would leave" } else { "Left" })?;
    }
    for stayed in &tally.stayed {
        writeln!(f, "{:>width$}  {}", stayed.count, printable(&why(stayed.why, &stayed.detail)))?;
    }
    Ok(())
}
