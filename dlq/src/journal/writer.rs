//! Adds to one run's journal, wherever it is.

use std::path::PathBuf;

use super::entry::Entry;
use super::parts::PartWriter;
use crate::Result;
use crate::lines::LineWriter;

pub(crate) enum JournalWriter {
    File(LineWriter),
    Parts(PartWriter),
}

impl JournalWriter {
    /// Its path or URL.
    pub(crate) fn location(&self) -> PathBuf {
        match self {
            Self::File(file) => file.path().into(),
            Self::Parts(parts) => parts.url(),
        }
    }

    pub(crate) fn write(&mut self, entry: &Entry) -> Result<()> {
        match self {
            Self::File(file) => file.write(entry),
            Self::Parts(parts) => parts.write(entry),
        }
    }

    /// Passes on what was written, if that is cheap.
    pub(crate) async fn flush(&mut self) -> Result<()> {
        match self {
            Self::File(file) => file.flush(),
            Self::Parts(parts) => parts.flush().await,
        }
    }

    /// Makes what was written outlast the machine.
    pub(crate) async fn sync(&mut self) -> Result<()> {
        match self {
            Self::File(file) => file.sync(),
            Self::Parts(parts) => parts.sync().await,
        }
    }

    /// Writes a line, and [syncs](Self::sync).
    pub(crate) async fn commit(&mut self, entry: &Entry) -> Result<()> {
        self.write(entry)?;
        self.sync().await
    }
}
