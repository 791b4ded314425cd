//! What a run starts from: its id, its terms, and what the journals say of it and of others.

use std::time::Duration;

use backstop_engine::Timestamp;

use super::origins::Origin;
use super::past::{Past, Unfinished};
use crate::journal::names::new_run_id;
use crate::{Journals, Letter, Result, Tally, Terms};

/// How long the automatic redrive leaves alone what has come back, unless the policy changes.
pub(super) const REST: Duration = Duration::from_hours(24);

pub(super) struct Footing<'a> {
    pub(super) journals: &'a Journals,
    pub(super) terms: Terms,
    pub(super) past: Past<'a>,
    pub(super) run: String,
    /// Its earlier sessions, if it is being resumed.
    pub(super) earlier: Option<Unfinished>,
    pub(super) automatic: Option<Automatic>,
}

impl<'a> Footing<'a> {
    /// Resumes the last run with these terms, if that was cut short.
    pub(super) async fn by_terms(journals: &'a Journals, terms: Terms, now: Timestamp) -> Result<Self> {
        let past = Past::of(journals, &terms.queue).await?;
        let earlier = past.unfinished(&terms, now).await?;
        let run = earlier.as_ref().map_or_else(|| new_run_id(now), |earlier| earlier.audit.run.clone());
        Ok(Self { journals, terms, past, run, earlier, automatic: None })
    }

    /// Begins or resumes the run with this id.
    pub(super) async fn by_id(journals: &'a Journals, terms: Terms, run: &str) -> Result<Self> {
        let past = Past::of(journals, &terms.queue).await?;
        let earlier = past.resume(run).await?;
        let automatic = terms.automatic.clone().map(|source| Automatic { source, runs: past.runs_with(&terms) });
        Ok(Self { journals, terms, past, run: run.into(), earlier, automatic })
    }

    /// What the run has done so far. What stayed in an earlier session is judged again.
    pub(super) fn tally(&self) -> Tally {
        let carried_over = |earlier: &Unfinished| Tally { stayed: Vec::new(), ..earlier.audit.tally.clone() };
        self.earlier.as_ref().map(carried_over).unwrap_or_default()
    }
}

/// The two guards that an automatic run has on top of a manual one's.
pub(super) struct Automatic {
    /// The address of the queue whose consumer has the policy.
    source: String,
    /// The automatic runs with the same policy.
    runs: Vec<String>,
}

impl Automatic {
    /// Queues may share a dead-letter queue, and one's policy has no say over another's messages.
    pub(super) fn is_anothers(&self, origin: Option<&Origin>) -> bool {
        matches!(origin, Some(Ok(source)) if source.address != self.source)
    }

    pub(super) fn tried_lately(&self, letter: &Letter, now: Timestamp) -> bool {
        now.since(letter.delivery.sent_at) < REST && self.runs.iter().any(|run| letter.last_run() == Some(run))
    }
}
