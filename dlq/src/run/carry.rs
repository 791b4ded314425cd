//! Carries out a judge's steps: send or export first, then the journal, and only then the delete.

use std::collections::BTreeMap;

use backstop_engine::Timestamp;
use backstop_queue::Error as QueueError;
use futures_util::future::join_all;

use super::groups::Groups;
use super::judge::Step;
use super::trip::Trip;
use crate::journal::entry::Entry;
use crate::lines::LineWriter;
use crate::reader::Reader;
use crate::{DeadLetters, ExportWriter, Fate, Outcome, Result, Tally, Why};

pub(super) struct Carrier<'a, F> {
    pub(super) queue: &'a DeadLetters,
    pub(super) reader: Reader,
    pub(super) journal: LineWriter,
    pub(super) export: Option<ExportWriter>,
    /// Whether replayed originals stay.
    pub(super) keep: bool,
    pub(super) tally: Tally,
    pub(super) observe: F,
}

impl<F: FnMut(&Fate)> Carrier<'_, F> {
    /// Whatever was sent is recorded and removed, even if something else failed.
    pub(super) async fn carry(&mut self, steps: Vec<Step>, groups: &mut Groups) -> Result<()> {
        let (mut fates, mut trips, mut finished) = (Vec::new(), Vec::new(), Vec::new());
        let mut exported = false;
        for step in steps {
            match step {
                Step::Replay(fate, trip) => trips.push((fate, trip)),
                Step::Delete(fate, letter) => {
                    if let Some(export) = &mut self.export {
                        export.write(*letter)?;
                        exported = true;
                    }
                    fates.push(fate);
                }
                Step::Stay(fate) => fates.push(fate),
                Step::Finish(id) if !self.keep => finished.push(id),
                Step::Finish(_) => {}
            }
        }
        if let Some(export) = self.export.as_mut().filter(|_| exported) {
            export.sync()?;
        }
        let failure = self.send(trips, groups, &mut fates).await;

        let (mut removable, mut acted, now) = (finished, false, self.queue.now());
        for fate in fates {
            acted |= !matches!(fate.outcome, Outcome::Stayed { .. });
            match fate.outcome {
                Outcome::Stayed { .. } => {}
                Outcome::Replayed { .. } if self.keep => {}
                _ => removable.push(fate.message_id.clone()),
            }
            self.record(fate, now)?;
        }
        if acted {
            self.journal.sync()?
        } else {
            self.journal.flush()?
        }
        let removed = self.remove(removable).await;
        failure.map_or(removed, |error| Err(error.into()))
    }

    fn record(&mut self, fate: Fate, at: Timestamp) -> Result<()> {
        let fate = Fate { at, ..fate };
        self.tally.add(&fate);
        (self.observe)(&fate);
        self.journal.write(&Entry::Fate(fate.into()))
    }

    /// Adds a fate for each trip that has an answer. Returns an error that must end the run.
    async fn send(&self, trips: Vec<(Fate, Trip)>, groups: &mut Groups, fates: &mut Vec<Fate>) -> Option<QueueError> {
        let stayed = |fate, why, detail| Fate { outcome: Outcome::Stayed { why }, detail, ..fate };
        let mut by_queue = BTreeMap::new();
        for (fate, Trip { to, outgoing, .. }) in trips {
            if groups.was_refused(fate.group.as_deref()) {
                fates.push(stayed(fate, Why::Behind, String::new()));
                continue;
            }
            let (_, waiting, messages) = by_queue.entry(to.address.clone()).or_insert((to, Vec::new(), Vec::new()));
            waiting.push(fate);
            messages.push(outgoing);
        }
        let sends = by_queue
            .into_values()
            .map(async |(to, waiting, messages)| waiting.into_iter().zip(to.send(messages).await));

        let mut failure = None;
        for (fate, answer) in join_all(sends).await.into_iter().flatten() {
            if answer != Some(Ok(())) && self.queue.info.fifo {
                groups.refuse(fate.group.as_deref());
            }
            fates.push(match answer {
                Some(Ok(())) => fate,
                None => stayed(fate, Why::Behind, String::new()),
                Some(Err(error)) => {
                    let fate = stayed(fate, Why::Refused, error.to_string());
                    // Only an invalid message is its own fault.
                    failure = failure.or(Some(error).filter(|error| !matches!(error, QueueError::Invalid(_))));
                    fate
                }
            });
        }
        failure
    }

    async fn remove(&mut self, ids: Vec<String>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let results = self.reader.delete(&ids).await;
        let message_ids: Vec<_> =
            ids.into_iter().zip(&results).filter(|(_, result)| result.is_ok()).map(|(id, _)| id).collect();
        self.tally.removed += message_ids.len() as u64;
        self.journal.write(&Entry::Removed { at: self.queue.now(), message_ids })?;
        self.journal.flush()?;
        Ok(results.into_iter().collect::<Result<(), _>>()?)
    }
}
