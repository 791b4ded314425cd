//! One facet of every dead letter, kept together, so that a filter reads only what it asks about.

use std::io::ErrorKind;

use super::spill::{Extent, Spill, failure};
use crate::Result;

const CHUNK_BYTES: usize = 64 << 10;

/// Values, each with the place of its letter in the snapshot.
#[derive(Default)]
pub(super) struct Column {
    chunks: Vec<Extent>,
    /// The chunk that is being filled.
    open: Chunk,
}

#[derive(Default)]
struct Chunk {
    /// The place and length of each value, as bytes.
    entries: Vec<u8>,
    /// The values, end to end.
    text: String,
}

impl Column {
    pub(super) fn push(&mut self, place: usize, value: &str, spill: &Spill) -> Result<()> {
        self.open.entries.extend((place as u32).to_ne_bytes());
        self.open.entries.extend((value.len() as u32).to_ne_bytes());
        self.open.text.push_str(value);
        if self.open.entries.len() + self.open.text.len() >= CHUNK_BYTES { self.flush(spill) } else { Ok(()) }
    }

    /// Until this is called, the last values cannot be read.
    pub(super) fn flush(&mut self, spill: &Spill) -> Result<()> {
        let Chunk { entries, text } = std::mem::take(&mut self.open);
        let entries_length = (entries.len() as u32).to_ne_bytes();
        self.chunks.push(spill.append(&[&entries_length, &*entries, text.as_bytes()].concat())?);
        Ok(())
    }

    pub(super) fn for_each(&self, spill: &Spill, mut visit: impl FnMut(usize, &str)) -> Result<()> {
        let mut buffer = Vec::new();
        for chunk in &self.chunks {
            spill.read(*chunk, &mut buffer)?;
            visit_chunk(&buffer, &mut visit).ok_or_else(|| failure(ErrorKind::InvalidData))?;
        }
        Ok(())
    }
}

fn visit_chunk(chunk: &[u8], visit: &mut impl FnMut(usize, &str)) -> Option<()> {
    let number = |bytes: &[u8; 4]| u32::from_ne_bytes(*bytes) as usize;
    let (entries_length, rest) = chunk.split_first_chunk()?;
    let (entries, text) = rest.split_at_checked(number(entries_length))?;
    let mut text = str::from_utf8(text).ok()?;
    for [place, length] in entries.as_chunks().0.as_chunks().0 {
        let (value, rest) = text.split_at_checked(number(length))?;
        visit(number(place), value);
        text = rest;
    }
    Some(())
}
