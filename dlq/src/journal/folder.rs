//! Journals in a local folder: a file for each run, and file locks.

use std::fs::{File, TryLockError};
use std::io::{BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use backstop_driver::private_files;

use super::names;
use crate::lines::{LineReader, LineWriter};
use crate::{Error, Result, Terms};

/// Room for a journal's last line.
const TAIL_BYTES: u64 = 8192;

#[derive(Clone, Debug)]
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    /// A URL would pass for a relative path, and its journals for shared ones.
    pub(super) fn checked(&self) -> Result<&Path> {
        if self.0.to_string_lossy().contains("://") {
            let url = self.0.display();
            return Err(Error::Refused(format!("{url} is not a local folder; `Journals::at` opens one in S3")));
        }
        Ok(&self.0)
    }

    fn make(&self) -> Result<()> {
        private_files::create_folder(self.checked()?).map_err(Error::file(&self.0))
    }

    pub(super) fn path(&self, run: &str) -> PathBuf {
        self.0.join(names::first_part(run))
    }

    /// Oldest first.
    pub(super) fn runs(&self) -> Result<Vec<String>> {
        let files = match std::fs::read_dir(self.checked()?) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listed => listed.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(Error::file(&self.0))?,
        };
        let run_of = |file: &std::fs::DirEntry| Some(names::run_begun_by(file.file_name().to_str()?)?.to_owned());
        let mut runs: Vec<_> = files.iter().filter_map(run_of).collect();
        runs.sort();
        Ok(runs)
    }

    /// The last lines of a journal. The first of them may be cut.
    pub(super) fn tail(&self, run: &str) -> Result<LineReader> {
        let path = self.path(run);
        let open = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            Ok(BufReader::new(file))
        };
        Ok(LineReader::new(&path, open().map_err(Error::file(&path))?))
    }

    /// Only journals tell which originals have been replayed, and a run reads them once. So one that
    /// may keep originals is the only redrive of its queue, for as long as it holds what this returns.
    pub(super) fn lock_queue(&self, terms: &Terms) -> Result<File> {
        self.make()?;
        let path = self.0.join(format!(".{}.lock", names::of_queue(&terms.queue)));
        let file = private_files::open_or_create(&path).map_err(Error::file(&path))?;
        let locked = if terms.may_keep_originals() { file.try_lock() } else { file.try_lock_shared() };
        if let Err(TryLockError::WouldBlock) = locked {
            return Err(Error::Busy(format!(
                "another process is redriving {}, and a run with --keep or a policy must be the only one; \
                 wait for it to end",
                terms.queue
            )));
        }
        Ok(file)
    }

    /// Starts a journal, which stays locked until it is dropped.
    pub(super) fn create(&self, run: &str) -> Result<LineWriter> {
        self.make()?;
        let file = LineWriter::create(&self.path(run))?;
        file.lock();
        Ok(file)
    }

    /// Locks a journal, to go on with it.
    pub(super) fn reopen(&self, run: &str) -> Result<LineWriter> {
        let mut file = LineWriter::reopen(&self.path(run))?;
        if !file.lock() {
            return Err(Error::Busy(format!("the same run, {run}, is going on in another process")));
        }
        file.mend()?;
        Ok(file)
    }

    pub(super) fn read_note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.checked()?.join(name);
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::file(&path)),
        }
    }

    /// A crash leaves the old note or the new one.
    pub(super) fn write_note(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.checked()?.join(name);
        let draft = path.with_added_extension("part");
        let write = || {
            private_files::create_folder(path.parent().unwrap_or(&self.0))?;
            let mut file = private_files::open_or_create(&draft)?;
            file.set_len(0)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            std::fs::rename(&draft, &path)
        };
        write().map_err(Error::file(&path))
    }
}
