//! The record of who did what to which dead letter: one file for each run.

pub(crate) mod entry;
pub(crate) mod tally;

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use backstop_driver::private_files;
use backstop_engine::Timestamp;
use serde::Serialize;

use self::entry::{Entry, Start, VERSION};
use crate::digest::digest;
use crate::lines::{LineReader, LineWriter};
use crate::{Coverage, Ending, Error, Fate, Result, SessionStart, Tally, Terms};

const EXTENSION: &str = "jsonl";

/// A folder of journals.
#[derive(Clone, Debug)]
pub struct Journals(PathBuf);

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
    /// The journal's file.
    pub journal: PathBuf,
}

impl Journals {
    /// The folder is made by the first run.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// The user's own: `~/.local/state/backstop/journals`, or the same under `XDG_STATE_HOME`.
    pub fn of_this_user() -> Self {
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let state = state.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".local/state"));
        Self::new(state.join("backstop/journals"))
    }

    /// A URL would pass for a relative path, and its journals for shared ones.
    fn folder(&self) -> Result<&Path> {
        if self.0.to_string_lossy().contains("://") {
            let url = self.0.display();
            return Err(Error::Refused(format!("journals cannot be kept at the URL {url}; give a local folder")));
        }
        Ok(&self.0)
    }

    fn create_folder(&self) -> Result<()> {
        private_files::create_folder(self.folder()?).map_err(Error::file(&self.0))
    }

    /// The ids of all runs, oldest first.
    pub fn runs(&self) -> Result<Vec<String>> {
        let files = match std::fs::read_dir(self.folder()?) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listed => listed.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(Error::file(&self.0))?,
        };
        let run_of = |file: &std::fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            name.strip_suffix(EXTENSION)?.strip_suffix('.').filter(|run| is_run_id(run)).map(String::from)
        };
        let mut runs: Vec<_> = files.iter().filter_map(run_of).collect();
        runs.sort();
        Ok(runs)
    }

    /// What a run was to do. This reads only the first line of its journal.
    pub fn terms(&self, run: &str) -> Result<Terms> {
        Ok(self.open(run)?.0.terms)
    }

    /// Reads a run's journal, and shows each message's fate to `visit`.
    pub fn audit<E: From<Error>>(&self, run: &str, mut visit: impl FnMut(Fate) -> Result<(), E>) -> Result<Audit, E> {
        let (Start { run: id, session, terms, .. }, mut lines) = self.open(run)?;
        let mut audit = Audit {
            run: id,
            terms,
            last_at: session.at,
            sessions: vec![session],
            ending: None,
            problem: None,
            coverage: None,
            tally: Tally::default(),
            journal: self.path(run),
        };
        loop {
            let entry = match lines.read() {
                Err(Error::Format { .. }) if lines.is_torn() => None,
                entry => entry?,
            };
            match entry {
                None => return Ok(audit),
                Some(Entry::Start(_)) => return Err(lines.fault("a second run starts here").into()),
                Some(Entry::Resume(session)) => {
                    (audit.last_at, audit.ending, audit.problem, audit.coverage) = (session.at, None, None, None);
                    audit.sessions.push(session);
                    audit.tally.stayed.clear();
                }
                Some(Entry::Fate(fate)) => {
                    audit.last_at = fate.at;
                    audit.tally.add(&fate);
                    visit(*fate)?;
                }
                Some(Entry::Removed { at, message_ids }) => {
                    audit.last_at = at;
                    audit.tally.removed += message_ids.len() as u64;
                }
                Some(Entry::End(end)) => {
                    (audit.last_at, audit.ending) = (end.at, Some(end.ending));
                    (audit.problem, audit.coverage) = (end.problem, Some(end.coverage));
                }
            }
        }
    }

    fn open(&self, run: &str) -> Result<(Start, LineReader)> {
        let path = self.path(run);
        if !path.exists() {
            return Err(Error::Refused(format!(
                "{} has no journal of a run {run}; `backstop dlq audit` lists the runs",
                self.folder()?.display()
            )));
        }
        let mut lines = LineReader::open(&path)?;
        let first: serde_json::Value = lines.read()?.unwrap_or_default();
        match first["v"].as_u64() {
            Some(version) if version == u64::from(VERSION) => {}
            Some(version) => return Err(lines.fault(format!("it has format version {version}; upgrade Backstop"))),
            None => return Err(lines.fault("this is not the start of a journal")),
        }
        Ok((serde_json::from_value(first).map_err(|error| lines.fault(error.to_string()))?, lines))
    }

    /// A run is named by its id, or by the path of its journal.
    fn path(&self, run: &str) -> PathBuf {
        if is_run_id(run) { self.0.join(run).with_extension(EXTENSION) } else { Path::new(run).into() }
    }

    /// Only journals tell which originals have been replayed, and a run reads them once. So one that
    /// may keep originals is the only redrive of its queue, for as long as it holds what this returns.
    pub(crate) fn lock_queue(&self, terms: &Terms) -> Result<File> {
        self.create_folder()?;
        let path = self.0.join(format!(".{}.lock", hex::encode(digest([terms.queue.as_bytes()]))));
        let file = private_files::open_or_create(&path).map_err(Error::file(&path))?;
        let locked = if terms.may_keep_originals() { file.try_lock() } else { file.try_lock_shared() };
        if let Err(TryLockError::WouldBlock) = locked {
            return Err(Error::Refused(format!(
                "another process is redriving {}, and a run with --keep or a policy must be the only one; \
                 wait for it to end",
                terms.queue
            )));
        }
        Ok(file)
    }

    /// Starts a journal, which stays locked until it is dropped.
    pub(crate) fn create(&self, start: Start) -> Result<LineWriter> {
        self.create_folder()?;
        let mut file = LineWriter::create(&self.path(&start.run))?;
        file.lock();
        file.write(&Entry::Start(start.into()))?;
        file.sync()?;
        Ok(file)
    }

    /// Locks a journal, to go on with it.
    pub(crate) fn reopen(&self, run: &str) -> Result<LineWriter> {
        let mut file = LineWriter::reopen(&self.path(run))?;
        if !file.lock() {
            return Err(Error::Refused(format!("the same run, {run}, is going on in another process")));
        }
        file.mend()?;
        Ok(file)
    }
}

/// Such as `20270102-050412-187c4e`, which sorts by time.
pub(crate) fn new_run_id(now: Timestamp) -> String {
    let digits: String = now.to_string().chars().filter(char::is_ascii_digit).collect();
    format!("{}-{}-{}{:03x}", &digits[..8], &digits[8..14], &digits[14..], fastrand::u16(..0x1000))
}

fn is_run_id(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 6, 6]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
