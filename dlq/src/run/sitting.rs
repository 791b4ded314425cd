//! One sitting of a run, from its first line in the journal to its last.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::carried_over;
use super::carry::Carrier;
use super::judge::{Judge, Step};
use super::keys::Keys;
use super::pace::Pace;
use super::past::{Past, Unfinished};
use super::returns::Returns;
use crate::journal::entry::{End, Entry, Start, VERSION};
use crate::journal::new_run_id;
use crate::reader::{Reader, lease_after};
use crate::{DeadLetters, Ending, Error, ExportWriter, Fate, Journals, Plan, Report, Result, Sitting};

/// The pause before reading a queue that has run dry again.
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Work<'a, F> {
    queue: &'a DeadLetters,
    plan: &'a Plan,
    judge: Judge<'a>,
    carrier: Carrier<'a, F>,
    pace: Option<Pace>,
    returns: Option<Returns>,
    keys: Option<Keys>,
    /// If this resumes a run: when all that it left hidden is visible again.
    leases_end: Option<Instant>,
}

impl<'a, F: FnMut(&Fate)> Work<'a, F> {
    pub(super) async fn begin(
        queue: &'a DeadLetters,
        plan: &'a Plan,
        journals: &'a Journals,
        observe: F,
    ) -> Result<Self> {
        let (terms, redrive, now) = (plan.terms(queue), plan.redrive(), queue.now());
        let reader = Reader::exclusive(queue).await?;
        let past = Past::of(journals, &terms.queue)?;
        let earlier = past.unfinished(&terms, now)?;
        let reopened = earlier.as_ref().map(|earlier| journals.reopen(&earlier.audit.run)).transpose()?;
        let run = earlier.as_ref().map_or_else(|| new_run_id(now), |earlier| earlier.audit.run.clone());
        let tally = earlier.as_ref().map(|earlier| carried_over(&earlier.audit.tally)).unwrap_or_default();
        let leases_end = earlier.as_ref().map(|earlier| Instant::now() + longest_lease(earlier));
        let judge = Judge::new(queue, plan, past, run.clone(), earlier)?;
        let returns = match redrive.and_then(|redrive| redrive.max_returns) {
            Some(share) => Some(Returns::new(queue, share, &tally).await?),
            None => None,
        };

        let open_export = if reopened.is_some() { ExportWriter::resume } else { ExportWriter::create };
        let export = plan.export.as_deref().map(open_export).transpose()?;
        let sitting = Sitting { at: now, who: plan.who.clone(), rate: redrive.and_then(|redrive| redrive.rate) };
        let pace = sitting.rate.map(Pace::new);
        let journal = match reopened {
            Some(mut journal) => journal.write(&Entry::Resume(sitting)).and_then(|()| journal.sync()).map(|()| journal),
            None => journals.create(Start { v: VERSION, run, sitting, terms }),
        }?;
        let keep = redrive.is_some_and(|redrive| redrive.keep);
        let carrier = Carrier { queue, reader, journal, export, keep, tally, observe };
        let keys = redrive.and_then(|redrive| Keys::new(queue, redrive));
        Ok(Self { queue, plan, judge, carrier, pace, returns, keys, leases_end })
    }

    /// Does the work, and however that ends, shows again what stays.
    pub(super) async fn finish(mut self) -> Result<Report> {
        let worked = self.work().await;
        let ending = *worked.as_ref().unwrap_or(&Ending::Failed);
        let Carrier { reader, mut journal, tally, .. } = self.carrier;
        let coverage = reader.finish(ending != Ending::Finished || self.judge.has_enough()).await;
        let problem = worked.as_ref().err().map(ToString::to_string);
        let end = Entry::End(End { at: self.queue.now(), ending, problem, coverage });
        let recorded = journal.write(&end).and_then(|()| journal.sync());

        let mut report = self.queue.report(self.plan, &self.judge, ending, tally, coverage);
        report.resumed = self.leases_end.is_some();
        report.journal = Some(journal.path().into());
        report.came_back = report.came_back.max(self.returns.map_or(0, |returns| returns.found));
        report.keys_still_parked = self.keys.map(|keys| keys.parked).unwrap_or_default();
        match worked.and(recorded) {
            Ok(()) => Ok(report),
            Err(cause) => Err(Error::CutShort { report: report.into(), cause: cause.into() }),
        }
    }

    async fn work(&mut self) -> Result<Ending> {
        while !self.queue.stop.is_requested() {
            if self.judge.has_enough() {
                return Ok(Ending::Finished);
            }
            let Some(letters) = self.carrier.reader.next().await? else {
                if !self.queue.stop.is_requested() && !self.expects_more().await? {
                    return Ok(Ending::Finished);
                }
                sleep(POLL).await;
                continue;
            };
            let mut steps = VecDeque::from(self.judge.judge(letters).await?);
            while !steps.is_empty() && !self.queue.stop.is_requested() {
                if let Some(returns) = &mut self.returns
                    && steps.iter().any(is_replay)
                    && returns.are_too_many(self.queue, &self.judge, &self.carrier.tally).await?
                {
                    return Ok(Ending::ComingBack);
                }
                let lot = self.next_lot(&mut steps).await;
                self.carrier.carry(lot, &mut self.judge.groups).await?;
            }
        }
        Ok(Ending::Interrupted)
    }

    /// The steps up to the first replay that the rate does not allow yet.
    async fn next_lot(&mut self, steps: &mut VecDeque<Step>) -> Vec<Step> {
        let wanted = steps.iter().filter(|step| is_replay(step)).count();
        let admitted = match &mut self.pace {
            Some(pace) => pace.admit(wanted, &self.queue.stop).await,
            None => wanted,
        };
        let first_refused = (0..steps.len()).filter(|place| is_replay(&steps[*place])).nth(admitted);
        steps.drain(..first_refused.unwrap_or(steps.len())).collect()
    }

    async fn expects_more(&mut self) -> Result<bool> {
        if self.leases_end.is_some_and(|end| Instant::now() < end) && self.carrier.reader.others_remain().await? {
            return Ok(true);
        }
        Ok(match &mut self.keys {
            Some(keys) => keys.expect_more(self.queue, &mut self.judge, self.carrier.tally.replayed).await,
            None => false,
        })
    }
}

fn is_replay(step: &Step) -> bool {
    matches!(step, Step::Replay(..))
}

/// How long what an earlier sitting received can still be hidden.
fn longest_lease(earlier: &Unfinished) -> Duration {
    const SLACK: Duration = Duration::from_secs(5);
    let began = earlier.audit.sittings.last().map_or(earlier.audit.last_at, |sitting| sitting.at);
    lease_after(earlier.audit.last_at.since(began)) + SLACK
}
