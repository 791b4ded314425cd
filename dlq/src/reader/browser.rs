//! Reads a queue without receiving, one page ahead of its caller. It hides nothing.

use std::collections::HashMap;
use std::sync::Arc;

use backstop_driver::{DirectAccess, Entries, Lock, Page};
use backstop_engine::Message;
use tokio::task::JoinHandle;

use crate::{Coverage, DeadLetters, Error, Gap, Letter, Result};

pub(crate) struct Browser {
    queue: DeadLetters,
    direct: Arc<dyn DirectAccess>,
    cursor: u64,
    coming: Option<JoinHandle<backstop_driver::Result<Page>>>,
    /// Those of the last page by message id, if this is for a run.
    receipts: Option<HashMap<String, String>>,
    lock: Option<Lock>,
    seen: u64,
    damaged: u64,
}

impl Browser {
    pub(super) fn new(queue: &DeadLetters, direct: Arc<dyn DirectAccess>) -> Self {
        Self { queue: queue.clone(), direct, cursor: 0, coming: None, receipts: None, lock: None, seen: 0, damaged: 0 }
    }

    /// With nothing hidden, only a lock keeps two runs from sending the same message.
    pub(super) fn lock(&mut self) -> Result<()> {
        self.receipts = Some(HashMap::new());
        self.lock = Some(self.direct.lock_for_changes()?);
        Ok(())
    }

    fn fetch(&self) -> JoinHandle<backstop_driver::Result<Page>> {
        let (direct, id, cursor) = (self.direct.clone(), self.queue.info.id.clone(), self.cursor);
        tokio::task::spawn_blocking(move || direct.page(&id, cursor))
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        let page = self.coming.take().unwrap_or_else(|| self.fetch()).await;
        let page = page.map_err(|error| Error::Refused(error.to_string()))??;
        if page.is_end() || self.queue.is_cancelled() {
            return Ok(None);
        }
        let Page { deliveries, damaged, cursor } = page;
        self.cursor = cursor;
        self.damaged += damaged;
        self.seen += deliveries.len() as u64;
        match &mut self.receipts {
            Some(receipts) => *receipts = deliveries.iter().map(|one| (one.id.clone(), one.receipt.clone())).collect(),
            // A run does not read ahead: by the time it got there, the page could be stale.
            None => self.coming = Some(self.fetch()),
        }
        let id: Arc<str> = self.queue.info.id.as_str().into();
        Ok(Some(deliveries.into_iter().map(|delivery| Letter(Message::open(id.clone(), delivery))).collect()))
    }

    pub(super) async fn delete(&mut self, ids: &[&str]) -> Entries {
        let mut receipt = |id: &str| self.receipts.as_mut()?.remove(id);
        let receipts: Vec<_> = ids.iter().map(|id| receipt(id).unwrap_or_default()).collect();
        self.queue.bulk().delete(&receipts).await
    }

    pub(super) fn finish(self, early: bool) -> Coverage {
        let gap = self.queue.is_cancelled().then_some(Gap::Interrupted);
        if gap.is_none() && self.damaged > 0 {
            return Coverage { seen: self.seen, unseen: self.damaged, gap: Some(Gap::Damaged), left_hidden: 0 };
        }
        let depth = if early || gap.is_some() { self.queue.info.depth.total() } else { 0 };
        Coverage { seen: self.seen, unseen: depth.saturating_sub(self.seen), gap, left_hidden: 0 }
    }
}
