//! What a journal says, read line by line.

use std::path::PathBuf;

use backstop_engine::Timestamp;
use serde::Serialize;

use super::entry::{Entry, Start, VERSION};
use crate::lines::LineReader;
use crate::{Coverage, Ending, Error, Fate, Result, SessionStart, Tally, Terms};

/// What a journal says of its run.
#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    /// The run's id.
    pub run: String,
    /// What it was to do.
    #[serde(flatten)]
    pub terms: Terms,
    /// Who started it and when, and then each resumption.
    #[serde(rename = "sittings")]
    pub sessions: Vec<SessionStart>,
    /// The time of its last line.
    pub last_at: Timestamp,
    /// None if it is still running, or was killed.
    pub ending: Option<Ending>,
    /// The error that ended it.
    pub problem: Option<String>,
    /// How much of the queue its last session saw.
    pub coverage: Option<Coverage>,
    /// What it did. Those that stayed are counted for its last session.
    #[serde(flatten)]
    pub tally: Tally,
    /// The journal's file, or its `s3://` URL.
    pub journal: PathBuf,
}

impl Audit {
    /// Reads the first line.
    pub(super) fn start(lines: &mut LineReader) -> Result<Self> {
        let first: serde_json::Value = lines.read()?.unwrap_or_default();
        match first["v"].as_u64() {
            Some(version) if version == u64::from(VERSION) => {}
            Some(version) => return Err(lines.fault(format!("it has format version {version}; upgrade Backstop"))),
            None => return Err(lines.fault("this is not the start of a journal")),
        }
        let Start { run, session, terms, .. } =
            serde_json::from_value(first).map_err(|error| lines.fault(error.to_string()))?;
        Ok(Self {
            run,
            terms,
            last_at: session.at,
            sessions: vec![session],
            ending: None,
            problem: None,
            coverage: None,
            tally: Tally::default(),
            journal: lines.path().into(),
        })
    }

    /// Takes in the rest of `lines`.
    pub(super) fn read_on<E: From<Error>>(
        &mut self,
        mut lines: LineReader,
        visit: &mut impl FnMut(Fate) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let entry = match lines.read() {
                Err(Error::Format { .. }) if lines.is_torn() => None,
                entry => entry?,
            };
            match entry {
                None => return Ok(()),
                Some(Entry::Start(_)) => return Err(lines.fault("a second run starts here").into()),
                Some(Entry::Resume(session)) => {
                    (self.last_at, self.ending, self.problem, self.coverage) = (session.at, None, None, None);
                    self.sessions.push(session);
                    self.tally.stayed.clear();
                }
                Some(Entry::Fate(fate)) => {
                    self.last_at = fate.at;
                    self.tally.add(&fate);
                    visit(*fate)?;
                }
                Some(Entry::Removed { at, message_ids }) => {
                    self.last_at = at;
                    self.tally.removed += message_ids.len() as u64;
                }
                Some(Entry::End(end)) => {
                    (self.last_at, self.ending) = (end.at, Some(end.ending));
                    (self.problem, self.coverage) = (end.problem, Some(end.coverage));
                }
            }
        }
    }
}
