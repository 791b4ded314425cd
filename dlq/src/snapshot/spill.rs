//! A file for what would not fit in memory. It has no name, so it goes with the process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

pub(super) struct Spill {
    file: File,
    length: AtomicU64,
}

/// Where some bytes lie in a [`Spill`].
#[derive(Clone, Copy)]
pub(super) struct Extent {
    start: u64,
    length: usize,
}

impl Spill {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(failure)?, length: AtomicU64::new(0) })
    }

    pub(super) fn append(&self, bytes: &[u8]) -> Result<Extent> {
        let start = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, start).map_err(failure)?;
        Ok(Extent { start, length: bytes.len() })
    }

    /// Replaces what `buffer` holds.
    pub(super) fn read(&self, extent: Extent, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.resize(extent.length, 0);
        self.file.read_exact_at(buffer, extent.start).map_err(failure)
    }
}

pub(super) fn failure(cause: impl Into<io::Error>) -> Error {
    let (folder, cause) = (std::env::temp_dir(), cause.into());
    Error::Refused(format!("cannot keep a snapshot in {}: {cause}; TMPDIR names another folder", folder.display()))
}
