//! One pass over the dead letters of a topic that have not been removed. Calls block.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use backstop_driver::Result;
use backstop_engine::Message;
use rdkafka::Message as _;

use super::ledger::{self, Removed};
use crate::browser::{Browser, Extent};
use crate::config::Address;
use crate::foreign::open_letter;
use crate::record;

const PAGE_LETTERS: usize = 500;
const PAGE_BYTES: usize = 8 << 20;

/// A letter's offset, with the gap before it, so that neighbours join up in the ledger.
pub(super) struct Span {
    pub(super) partition: i32,
    pub(super) offsets: Range<i64>,
}

pub(super) struct Pass {
    browser: Browser,
    topic: Arc<str>,
    removed: Removed,
    /// The first offset of each partition that has not been read.
    positions: BTreeMap<i32, i64>,
    is_under_way: bool,
}

impl Pass {
    pub(super) fn new(address: &Address, topic: &str) -> Result<Self> {
        let mut browser = Browser::new(address)?;
        let removed =
            if browser.extent(topic)?.is_empty() { Removed::new() } else { ledger::read(&mut browser, topic)? };
        Ok(Self { browser, topic: topic.into(), removed, positions: BTreeMap::new(), is_under_way: false })
    }

    /// How many offsets are left. It overcounts where transactions or compaction have left gaps.
    pub(super) fn count_left(&self) -> Result<u64> {
        let count = |(partition, range): (&i32, &Range<i64>)| match self.removed.get(partition) {
            Some(removed) => removed.count_absent(range),
            None => range.clone().count() as u64,
        };
        Ok(self.unread()?.iter().map(count).sum())
    }

    /// None when all that was there at the start has been given. Asking again starts on what has come since.
    pub(super) fn next_page(&mut self) -> Result<Option<Vec<(Message, Span)>>> {
        if !self.is_under_way {
            let unread = self.unread()?;
            self.positions = unread.iter().map(|(partition, range)| (*partition, range.start)).collect();
            self.browser.start(&self.topic, unread)?;
        }
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < PAGE_LETTERS
            && bytes < PAGE_BYTES
            && let Some((partition, offset, delivery)) =
                self.browser.next(|found| (found.partition(), found.offset(), record::delivery(found)))?
        {
            let start = self.positions.insert(partition, offset + 1).unwrap_or(offset);
            if self.first_left(partition, offset) == offset {
                bytes += delivery.content.size();
                let span = Span { partition, offsets: start.min(offset)..offset + 1 };
                page.push((open_letter(self.topic.clone(), delivery), span));
            }
        }
        self.is_under_way = !page.is_empty();
        Ok(self.is_under_way.then_some(page))
    }

    fn unread(&self) -> Result<Extent> {
        let mut extent = self.browser.extent(&self.topic)?;
        for (partition, range) in &mut extent {
            let position = self.positions.get(partition).map_or(range.start, |position| range.start.max(*position));
            range.start = self.first_left(*partition, position);
        }
        Ok(extent)
    }

    fn first_left(&self, partition: i32, from: i64) -> i64 {
        self.removed.get(&partition).map_or(from, |removed| removed.first_absent_from(from))
    }
}
