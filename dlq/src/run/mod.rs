//! Runs and previews: every change to a dead-letter queue goes through here.

mod carry;
mod groups;
mod judge;
mod keys;
mod origins;
mod pace;
mod past;
pub(crate) mod plan;
mod returns;
mod sitting;
mod trip;

use self::judge::{Judge, Step};
use self::past::Past;
use crate::journal::new_run_id;
use crate::reader::Reader;
use crate::{Coverage, DeadLetters, Ending, Error, Fate, Journals, Plan, Report, Result, Tally, Task, Why};

impl DeadLetters {
    /// Says what [`run`](Self::run) would do, and changes nothing. `observe` sees each fate.
    pub async fn preview(&self, plan: &Plan, journals: &Journals, mut observe: impl FnMut(&Fate)) -> Result<Report> {
        plan.check_for(self, true)?;
        let past = Past::of(journals, &self.address())?;
        let earlier = past.unfinished(&plan.terms(self), self.now())?;
        if let Some(path) = plan.export.as_ref().filter(|path| earlier.is_none() && path.exists()) {
            return Err(Error::Exists(path.clone()));
        }
        let run = earlier.as_ref().map(|earlier| earlier.audit.run.clone());
        let mut tally = earlier.as_ref().map(|earlier| carried_over(&earlier.audit.tally)).unwrap_or_default();
        let mut judge = Judge::new(self, plan, past, run.clone().unwrap_or_else(|| new_run_id(self.now())), earlier)?;

        let mut reader = Reader::open(self).await?;
        let judged = async {
            while let Some(letters) = reader.next().await? {
                for step in judge.judge(letters).await? {
                    if let Step::Replay(fate, _) | Step::Delete(fate, _) | Step::Stay(fate) = step {
                        tally.add(&fate);
                        observe(&fate);
                    }
                }
            }
            Ok::<_, Error>(())
        };
        let judged = judged.await;
        let coverage = reader.finish(judged.is_err()).await;
        judged?;
        let ending = if self.stop.is_requested() { Ending::Interrupted } else { Ending::Finished };
        Ok(Report { resumed: run.is_some(), run, ..self.report(plan, &judge, ending, tally, coverage) })
    }

    /// Carries out a plan and writes its journal. `observe` sees each fate.
    ///
    /// If the last run with the same [terms](crate::Terms) was killed, interrupted or failed within
    /// the past day, this resumes it.
    pub async fn run(&self, plan: &Plan, journals: &Journals, observe: impl FnMut(&Fate)) -> Result<Report> {
        plan.check(self)?;
        sitting::Work::begin(self, plan, journals, observe).await?.finish().await
    }

    fn report(&self, plan: &Plan, judge: &Judge<'_>, ending: Ending, tally: Tally, coverage: Coverage) -> Report {
        let to_clear = if matches!(plan.task, Task::Clear(_)) { judge.kept.len() } else { 0 };
        Report {
            run: Some(judge.run.clone()),
            resumed: false,
            journal: None,
            queue: self.address(),
            ending,
            came_back: tally.stayed_for(Why::CameBack),
            keys_still_parked: Vec::new(),
            not_found: to_clear.saturating_sub(tally.deleted),
            tally,
            coverage,
        }
    }
}

/// What stayed in an earlier sitting is judged again.
fn carried_over(earlier: &Tally) -> Tally {
    Tally { stayed: Vec::new(), ..earlier.clone() }
}
