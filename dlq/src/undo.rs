//! Puts back what a run deleted, from the export that it saved them in.

use crate::journal::entry::{End, Entry, Start, VERSION};
use crate::journal::names::new_run_id;
use crate::{Coverage, DeadLetters, Ending, Error, ExportReader, Imported, Journals, Result, SessionStart, Terms};

impl DeadLetters {
    /// Imports the export of the run with this id, and writes a journal that says so. A run is undone only once.
    /// `progress` is told how many have been sent, and of how many.
    pub async fn undo(
        &self,
        run: &str,
        journals: &Journals,
        who: String,
        progress: impl FnMut(u64, u64),
    ) -> Result<Imported> {
        // By its id, even if it was named by its journal's path.
        let audit = journals.audit(run, |_| Ok::<_, Error>(())).await?;
        let (run, queue) = (audit.run, self.address());
        if audit.terms.queue != queue {
            return Err(Error::Refused(format!("the run {run} was on {}, not on {queue}", audit.terms.queue)));
        }
        let Some(export) = audit.terms.export.filter(|_| audit.terms.undoes.is_none()) else {
            return Err(Error::Refused(format!("the run {run} saved no export, so it has nothing to put back")));
        };
        ExportReader::open(&export)?;

        let (undoes, saved) = (Some(run.clone()), Some(export.clone()));
        let terms = Terms { task: "undo".into(), queue, export: saved, undoes, ..Terms::default() };
        let _lock = journals.lock(self, &terms, &who).await?;
        if let Some(earlier) = journals.undo_of(&run, &terms.queue).await? {
            return Err(Error::Refused(format!("the run {run} was undone already, by the run {earlier}")));
        }
        let session = SessionStart { at: self.now(), who, rate: None };
        let mut journal = journals.create(Start { v: VERSION, run: new_run_id(session.at), session, terms }).await?;

        let imported = self.import(&export, progress).await;
        let ending = match &imported {
            Ok(_) => Ending::Finished,
            Err(_) if self.is_cancelled() => Ending::Interrupted,
            Err(_) => Ending::Failed,
        };
        let problem = imported.as_ref().err().map(ToString::to_string);
        let end = End { at: self.now(), ending, problem, coverage: Coverage::default(), left_behind: Some(0) };
        let recorded = journal.commit(&Entry::End(end)).await;
        imported.and_then(|imported| recorded.map(|()| imported))
    }
}

impl Journals {
    /// The run that put back all that `run` deleted from the dead-letter queue with this address.
    pub async fn undo_of(&self, run: &str, queue: &str) -> Result<Option<String>> {
        let mut outlines = self.outlines(queue).await?.into_iter();
        let undo = outlines.find(|outline| outline.terms.undoes.as_deref() == Some(run) && outline.is_final());
        Ok(undo.map(|outline| outline.run))
    }
}
