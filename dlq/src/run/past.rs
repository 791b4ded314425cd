//! What earlier journals tell a run.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use backstop_engine::{Content, Timestamp};
use sha2::{Digest, Sha256};

use crate::{Audit, Ending, Error, Fate, Journals, Letter, Outcome, Result, Terms};

/// The same command, given later than this, is new work.
const RESUME_WITHIN: Duration = Duration::from_hours(24);

/// Messages on the dead-letter queue. The time guards against an emulator that reuses ids.
pub(super) struct Known<T>(HashMap<String, (Timestamp, T)>);

impl<T> Default for Known<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Known<T> {
    fn add(&mut self, fate: Fate, value: T) {
        self.0.insert(fate.message_id, (fate.sent_at, value));
    }

    pub(super) fn get(&self, letter: &Letter) -> Option<&T> {
        self.0.get(&letter.delivery.id).filter(|(at, _)| *at == letter.delivery.sent_at).map(|(_, value)| value)
    }

    pub(super) fn len(&self) -> u64 {
        self.0.len() as u64
    }
}

/// A run that was cut short.
pub(super) struct Unfinished {
    pub(super) audit: Audit,
    /// Its fates other than staying.
    pub(super) done: Known<()>,
    pub(super) groups: HashSet<String>,
    pub(super) bare: HashSet<String>,
}

pub(super) struct Past<'a> {
    journals: &'a Journals,
    /// Those on this queue, oldest first.
    runs: Vec<(String, Terms)>,
    bare_trips: Option<HashMap<String, u32>>,
}

impl<'a> Past<'a> {
    pub(super) fn of(journals: &'a Journals, queue: &str) -> Result<Self> {
        // A run that died before its first line was written has done nothing.
        let runs = journals.runs()?.into_iter().filter_map(|run| Some((journals.terms(&run).ok()?, run)));
        let runs = runs.filter(|(terms, _)| terms.queue == queue).map(|(terms, run)| (run, terms)).collect();
        Ok(Self { journals, runs, bare_trips: None })
    }

    /// The last run with these terms, if it is to be resumed.
    pub(super) fn unfinished(&self, terms: &Terms, now: Timestamp) -> Result<Option<Unfinished>> {
        let Some((run, _)) = self.runs.iter().rfind(|(_, earlier)| earlier == terms) else { return Ok(None) };
        let (mut done, mut groups, mut bare) = (Known::default(), HashSet::new(), HashSet::new());
        let audit = self.journals.audit(run, |mut fate| {
            match &mut fate.outcome {
                Outcome::Stayed { .. } => return Ok::<_, Error>(()),
                Outcome::Replayed { bare: hash, .. } => {
                    bare.extend(hash.take());
                    groups.extend(fate.group.take());
                }
                Outcome::Deleted => {}
            }
            done.add(fate, ());
            Ok(())
        })?;
        let over = matches!(audit.ending, Some(Ending::Finished | Ending::ComingBack));
        Ok((!over && now.since(audit.last_at) < RESUME_WITHIN).then_some(Unfinished { audit, done, groups, bare }))
    }

    /// The originals that runs sent back to their sources and kept, each with its run.
    pub(super) fn awaiting_clear(&self) -> Result<Known<String>> {
        let mut kept = Known::default();
        for (run, _) in self.runs.iter().filter(|(_, terms)| terms.keep && terms.to.is_none()) {
            self.add_replayed(run, &mut kept)?;
        }
        Ok(kept)
    }

    /// The originals that one run kept.
    pub(super) fn kept_by(&self, run: &str, queue: &str) -> Result<Known<String>> {
        let terms = self.journals.terms(run)?;
        if terms.queue != queue {
            return Err(Error::Refused(format!("the run {run} was on {}, not on {queue}", terms.queue)));
        }
        if !terms.keep {
            return Err(Error::Refused(format!("the run {run} was not a redrive with --keep, so it kept nothing")));
        }
        let mut kept = Known::default();
        self.add_replayed(run, &mut kept)?;
        Ok(kept)
    }

    fn add_replayed(&self, run: &str, kept: &mut Known<String>) -> Result<Audit> {
        self.journals.audit(run, |fate| {
            if matches!(fate.outcome, Outcome::Replayed { .. }) {
                kept.add(fate, run.to_owned());
            }
            Ok(())
        })
    }

    /// How many runs other than `this_run` replayed a message with this [`fingerprint`] and no context.
    pub(super) fn bare_trips(&mut self, fingerprint: &str, this_run: &str) -> Result<u32> {
        if self.bare_trips.is_none() {
            let mut trips = HashMap::new();
            for (run, _) in self.runs.iter().filter(|(run, terms)| run != this_run && !terms.keep) {
                let mut hashes = HashSet::new();
                self.journals.audit(run, |fate| {
                    if let Outcome::Replayed { bare, .. } = fate.outcome {
                        hashes.extend(bare);
                    }
                    Ok::<_, Error>(())
                })?;
                hashes.into_iter().for_each(|hash| *trips.entry(hash).or_default() += 1);
            }
            self.bare_trips = Some(trips);
        }
        Ok(self.bare_trips.as_ref().and_then(|trips| trips.get(fingerprint)).copied().unwrap_or(0))
    }
}

/// Stands in for the id of a message that has no room to carry one.
pub(super) fn fingerprint(content: &Content) -> String {
    let mut hash = Sha256::new();
    let attributes = content.attributes.iter().flat_map(|(name, attribute)| [name.as_bytes(), attribute.as_bytes()]);
    for part in [content.body.as_bytes()].into_iter().chain(attributes) {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..16])
}
