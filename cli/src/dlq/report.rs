//! What a run did, or would do, for people.

use std::fmt;

use backstop_dlq::{Ending, Plan, Report, Tally, Task, queue_name};
use backstop_engine::text::printable;
use serde::Serialize;

use super::words::{gaps, why};
use crate::output::{count, shell_word};

const MOST_KEYS: usize = 10;

#[derive(Serialize)]
pub(super) struct Shown<'a> {
    pub(super) dry_run: bool,
    #[serde(flatten)]
    pub(super) report: &'a Report,
    #[serde(skip)]
    pub(super) plan: &'a Plan,
    /// The QUEUE argument.
    #[serde(skip)]
    pub(super) name: &'a str,
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (report, run) = (self.report, self.report.run.as_deref().unwrap_or_default());
        match (report.resumed, self.dry_run) {
            (true, true) => writeln!(f, "This would resume the run {run}, whose work so far is counted here.")?,
            (true, false) => writeln!(f, "Resumed the run {run}, whose earlier work is counted here.")?,
            (false, _) => {}
        }
        write_tally(f, &report.tally, matches!(self.plan.task, Task::Redrive(_)), self.dry_run)?;
        if let Some(path) = self.plan.export.as_ref().filter(|_| !self.dry_run && report.tally.deleted > 0) {
            writeln!(f, "What was deleted is in {}.", path.display())?;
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

impl Shown<'_> {
    fn next_steps(&self, f: &mut fmt::Formatter<'_>, run: &str) -> fmt::Result {
        let report = self.report;
        match report.ending {
            Ending::Finished => {}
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
        if matches!(&self.plan.task, Task::Redrive(redrive) if redrive.keep) && report.tally.replayed > 0 {
            writeln!(f, "The originals are kept. To delete them: backstop dlq clear {} {run}", shell_word(self.name))?;
        }
        writeln!(f, "Journal: backstop dlq audit {run}")
    }
}

/// `redrive` says which count to give when nothing was done.
pub(super) fn write_tally(f: &mut fmt::Formatter<'_>, tally: &Tally, redrive: bool, would: bool) -> fmt::Result {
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
