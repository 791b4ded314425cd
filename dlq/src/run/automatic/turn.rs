//! The part of a step that needs the queue's lock: a look, and then a wave or the end of the run.

use backstop_engine::QueueInfo;
use backstop_host::Policy;
use tokio_util::sync::CancellationToken;

use super::look::Look;
use super::memo::{LastLook, Memo};
use super::trial::{Next, Trial, Wave};
use super::{AutomaticRedrive, Progress, watching};
use crate::journal::QueueLock;
use crate::journal::entry::{End, Entry};
use crate::journal::names::new_run_id;
use crate::run::footing::{Footing, REST};
use crate::run::past::Past;
use crate::run::session::Session;
use crate::{Coverage, DeadLetters, Ending, Fate, Gap, Plan, Result, SessionStart, Terms};

pub(super) struct Turn<'a> {
    pub(super) redrive: &'a AutomaticRedrive,
    pub(super) policy: &'a Policy,
    pub(super) source: &'a QueueInfo,
    pub(super) queue: &'a DeadLetters,
    /// Ends the work on `queue`.
    pub(super) stop: &'a CancellationToken,
    pub(super) terms: Terms,
    pub(super) lock: &'a QueueLock,
    pub(super) memo: Memo,
}

impl<'a> Turn<'a> {
    pub(super) async fn take(mut self) -> Result<Progress> {
        if self.memo.policy_hash != self.policy.hash()
            && let Some(earlier) = self.memo.change_policy(self.policy.hash(), self.queue.now())
        {
            self.close(&earlier.run, Ending::Interrupted, Vec::new(), Coverage::default()).await?;
            // The next step starts afresh, with every check.
            return self.remember().await.map(|()| Progress::Interrupted);
        }
        self.memo.retry_at = None;
        self.memo.stopped_until.retain(|_, until| *until > self.queue.now());
        let progress = self.look_and_act().await;
        if progress.is_err() {
            self.memo.fruitless += 1;
            self.memo.retry_at = Some(self.queue.now() + self.memo.backoff(self.redrive.settings.interval));
            self.memo.last_look = None;
        }
        let remembered = self.remember().await;
        progress.and_then(|progress| remembered.map(|()| progress))
    }

    async fn remember(&self) -> Result<()> {
        self.memo.write(&self.redrive.journals, self.terms.automatic.as_deref().unwrap_or_default(), self.lock).await
    }

    async fn footing(&self, run: &str) -> Result<Footing<'a>> {
        Footing::by_id(&self.redrive.journals, self.terms.clone(), run).await
    }

    async fn look_and_act(&mut self) -> Result<Progress> {
        let (now, plan) = (self.queue.now(), self.redrive.plan(self.policy));
        let run = self.memo.trial.as_ref().map_or_else(|| new_run_id(now), |trial| trial.run.clone());
        let footing = self.footing(&run).await?;
        // A process died between ending the run and noting that.
        if footing.past.is_over(&run) {
            (self.memo.trial, self.memo.last_look) = (None, None);
            return Ok(Progress::Interrupted);
        }
        let depth = self.redrive.depth_of(&self.queue.describe().await?).map(|depth| depth.total());
        let look = Look::take(self.queue, self.source, &plan, footing).await?;
        if self.queue.is_cancelled() {
            return Ok(Progress::Interrupted);
        }
        // What lies deep in a FIFO group, or past the limit in flight, would be out of sight the next time too.
        let missed_some = matches!(look.coverage.gap, Some(Gap::Hidden | Gap::StillArriving));
        let settled_depth = depth.filter(|_| look.to_do == 0 && !missed_some);
        self.memo.last_look = Some(LastLook { at: now, depth: settled_depth, wake_at: look.wake_at });

        let score = look.score(depth);
        let Some(mut trial) = self.memo.trial.clone() else {
            if look.to_do > 0 {
                return self.send(Trial { run, began: now, passed: score, wave: Wave::default() }, 1, &look).await;
            }
            self.memo.fruitless = if look.coverage.seen == 0 { 0 } else { self.memo.fruitless + 1 };
            return Ok(Progress::NothingChosen { held_back: look.tally.stayed });
        };
        // The same wave again would fare no better, so a new run has to wait its turn.
        let is_stuck = score.replayed == trial.wave.replayed_before;
        self.memo.fruitless = if is_stuck { self.memo.fruitless + 1 } else { 0 };
        match trial.weigh(score, look.coverage.gap.is_none()) {
            Next::Send(size) if look.to_do > 0 && !is_stuck => self.send(trial, size, &look).await,
            Next::Send(_) => {
                self.close(&run, Ending::Finished, look.held_back, look.coverage).await?;
                Ok(Progress::Finished { run, replayed: look.tally.replayed, held_back: look.tally.stayed })
            }
            Next::Stop => {
                self.close(&run, Ending::ComingBack, look.held_back, look.coverage).await?;
                self.rest();
                Ok(Progress::Stopped { run, replayed: look.tally.replayed, came_back: score.came_back, count: 0 })
            }
        }
    }

    async fn send(&mut self, trial: Trial, size: u64, look: &Look) -> Result<Progress> {
        let (redrive, run, began) = (self.redrive, trial.run.clone(), trial.began);
        let source = redrive.service.broker.describe(&self.source.id).await?;
        let replayed_before = look.score(None).replayed;
        let wave = Wave::new(size, replayed_before, look.slowest, redrive.depth_of(&source), self.queue.now());
        // Noted first, so that a wave which is killed is waited for and weighed like any other.
        self.memo.trial = Some(Trial { wave, ..trial });
        self.remember().await?;

        let plan = Plan { limit: Some(look.tally.chosen() + size), ..redrive.plan(self.policy) };
        let session = Session::begin(self.queue, &plan, self.footing(&run).await?, None, self.lock, |_| {}).await?;
        let outage_has_begun = || async {
            let Ok(source) = redrive.service.broker.describe(&source.id).await else { return false };
            redrive.is_in_outage(&source, Some(began)).await.unwrap_or(false)
        };
        let report = watching(session.finish(), outage_has_begun, self.stop).await;
        if let Some(trial) = &mut self.memo.trial {
            trial.wave.sent_at = self.queue.now();
        }
        let report = report?;
        let count = report.tally.replayed - look.tally.replayed;
        if report.ending != Ending::ComingBack {
            return Ok(Progress::Replayed { run, count });
        }
        self.rest();
        Ok(Progress::Stopped { run, replayed: report.tally.replayed, came_back: report.came_back, count })
    }

    fn rest(&mut self) {
        (self.memo.trial, self.memo.last_look) = (None, None);
        self.memo.stopped_until.insert(self.policy.hash().into(), self.queue.now() + REST);
    }

    /// Ends a run's journal with what its last look found.
    async fn close(&mut self, run: &str, ending: Ending, held_back: Vec<Fate>, coverage: Coverage) -> Result<()> {
        let (journals, at) = (&self.redrive.journals, self.queue.now());
        // It may have been killed before its first line.
        if let Some(earlier) = Past::of(journals, &self.terms.queue).await?.resume(run).await? {
            let mut journal = journals.reopen(run).await?;
            journal.write(&Entry::Resume(SessionStart { at, who: self.redrive.who.clone(), rate: None }))?;
            held_back.into_iter().try_for_each(|fate| journal.write(&Entry::Fate(fate.into())))?;
            let left_behind = Some(earlier.audit.tally.left_behind());
            journal.commit(&Entry::End(End { at, ending, problem: None, coverage, left_behind })).await?;
        }
        self.memo.trial = None;
        Ok(())
    }
}
