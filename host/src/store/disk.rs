//! Policies in files. A file's tag is its hash: timestamps miss quick changes and copies that keep them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use backstop_driver::{Error, Result};
use sha2::{Digest, Sha256};

use super::{Expected, Object};
use crate::{LoadError, MAX_FILE_BYTES};

/// Reads a file that is no larger than a policy may be.
pub fn read_file(path: &Path) -> Result<Vec<u8>, LoadError> {
    let bytes = read_start(path)?;
    if bytes.len() > MAX_FILE_BYTES { Err(LoadError::TooLarge) } else { Ok(bytes) }
}

pub(super) fn get(path: &Path) -> Result<Object, LoadError> {
    let bytes = read_file(path)?;
    Ok(Object { tag: tag_of(&bytes), bytes })
}

pub(super) fn tag(path: &Path) -> Result<Option<String>> {
    match read_start(path) {
        Ok(bytes) => Ok(Some(tag_of(&bytes))),
        Err(Error::NotFound(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn put(path: &Path, bytes: &[u8], expected: Expected<'_>) -> Result<bool> {
    let failed = |error| io_error("write", path, &error);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(failed)?;
    // The folder is locked, not the file, which the rename replaces.
    let lock = File::open(folder).map_err(failed)?;
    lock.lock().map_err(failed)?;
    if Expected::from(&tag(path)?) != expected {
        return Ok(false);
    }
    let draft = path.with_added_extension("part");
    let mut file = File::create(&draft).map_err(failed)?;
    file.write_all(bytes).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path)).map_err(failed)?;
    Ok(true)
}

/// Reads one byte past the limit at most.
fn read_start(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| io_error("read", path, &error))?;
    Ok(bytes)
}

fn tag_of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn io_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    let text = format!("cannot {verb} {}: {error}", path.display());
    match error.kind() {
        ErrorKind::NotFound => Error::NotFound(text),
        ErrorKind::PermissionDenied => Error::Denied(text),
        _ => Error::Unavailable(text),
    }
}
