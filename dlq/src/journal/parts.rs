//! A journal in S3, where nothing can be appended to.
//!
//! It is a series of parts, and the last is written again as it grows. Each write is conditional on the one
//! before, so once a run has been resumed elsewhere, its earlier writer can add nothing.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bucket::{Bucket, Object};
use super::entry::Entry;
use super::names;
use crate::lines::LineReader;
use crate::{Error, Result};

/// A part of this size is complete. Two writers must agree on that, or each would write a different part.
const FULL_BYTES: usize = 64 << 10;

async fn fetch(bucket: &Bucket, run: &str, number: u32) -> Result<Object> {
    let name = names::part(run, number);
    let missing = || Error::Format { path: bucket.url(&name).into(), line: 1, fault: "this part is missing".into() };
    bucket.get(&name).await?.ok_or_else(missing)
}

pub(super) async fn read(bucket: &Bucket, run: &str, number: u32) -> Result<LineReader> {
    let url = bucket.url(&names::part(run, number));
    Ok(LineReader::new(Path::new(&url), Cursor::new(fetch(bucket, run, number).await?.bytes)))
}

pub(crate) struct PartWriter {
    bucket: Arc<Bucket>,
    run: String,
    number: u32,
    bytes: Vec<u8>,
    /// How many of them S3 has confirmed, and under which tag.
    stored: usize,
    tag: Option<String>,
}

impl PartWriter {
    pub(super) fn create(bucket: Arc<Bucket>, run: &str) -> Self {
        Self { bucket, run: run.into(), number: 1, bytes: Vec::new(), stored: 0, tag: None }
    }

    pub(super) async fn reopen(bucket: Arc<Bucket>, run: &str) -> Result<Self> {
        let number = bucket.runs(run).await?.remove(run).unwrap_or(1);
        let Object { mut bytes, tag } = fetch(&bucket, run, number).await?;
        // A journal that was copied from a folder may end in half a line.
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        Ok(Self { bucket, run: run.into(), number, stored: bytes.len(), bytes, tag: Some(tag) })
    }

    pub(super) fn url(&self) -> PathBuf {
        self.bucket.url(&names::first_part(&self.run)).into()
    }

    pub(super) fn write(&mut self, entry: &Entry) -> Result<()> {
        if self.stored >= FULL_BYTES {
            (self.number, self.bytes, self.stored, self.tag) = (self.number + 1, Vec::new(), 0, None);
        }
        serde_json::to_writer(&mut self.bytes, entry).map_err(|error| Error::file(&self.url())(error.into()))?;
        self.bytes.push(b'\n');
        Ok(())
    }

    /// Lines that no delete rests on wait for a full part, or for a line that one does.
    pub(super) async fn flush(&mut self) -> Result<()> {
        if self.bytes.len() >= FULL_BYTES { self.sync().await } else { Ok(()) }
    }

    pub(super) async fn sync(&mut self) -> Result<()> {
        if self.stored == self.bytes.len() {
            return Ok(());
        }
        let name = names::part(&self.run, self.number);
        let is_ours = |found: &[u8]| found.len() > self.stored && self.bytes.starts_with(found);
        let tag = self.bucket.replace(&name, &self.bytes, self.tag.as_deref(), is_ours).await?;
        let taken_over = || Error::Busy(format!("the run {} has been resumed by another process", self.run));
        (self.tag, self.stored) = (Some(tag.ok_or_else(taken_over)?), self.bytes.len());
        Ok(())
    }
}
