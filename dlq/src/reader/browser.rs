//! Reads an embedded queue without receiving, one page ahead of its caller. It hides nothing.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

use backstop_engine::{Delivery, Message};
use backstop_queue::{Embedded, Entries};
use tokio::task::JoinHandle;

use crate::{Coverage, DeadLetters, Error, Gap, Letter, Result};

type Page = backstop_queue::Result<(Vec<Delivery>, u64)>;

pub(crate) struct Browser {
    queue: DeadLetters,
    file: Embedded,
    cursor: u64,
    coming: Option<JoinHandle<Page>>,
    /// Those of the last page by message id, if this is for a run.
    receipts: Option<HashMap<String, String>>,
    lock: Option<File>,
    seen: u64,
}

impl Browser {
    pub(super) fn new(queue: &DeadLetters, file: &Embedded) -> Self {
        Self { queue: queue.clone(), file: file.clone(), cursor: 0, coming: None, receipts: None, lock: None, seen: 0 }
    }

    /// With nothing hidden, only a lock keeps two runs from sending the same message.
    pub(super) fn lock(&mut self) -> Result<()> {
        self.receipts = Some(HashMap::new());
        let database = self.file.path();
        if database.is_empty() {
            return Ok(());
        }
        // Not the database itself: closing a second handle on that would drop SQLite's own locks.
        let path = PathBuf::from(format!("{database}-lock"));
        let lock = File::options().create(true).append(true).open(&path).map_err(Error::file(&path))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::Refused(format!("another process is changing the dead letters of {database}")));
        }
        self.lock = Some(lock);
        Ok(())
    }

    fn fetch(&self) -> JoinHandle<Page> {
        let (file, id, cursor) = (self.file.clone(), self.queue.info.id.clone(), self.cursor);
        tokio::task::spawn_blocking(move || file.browse(&id, cursor))
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        let page = self.coming.take().unwrap_or_else(|| self.fetch()).await;
        let (deliveries, cursor) = page.map_err(|error| Error::Refused(error.to_string()))??;
        if deliveries.is_empty() || self.queue.stop.is_requested() {
            return Ok(None);
        }
        self.cursor = cursor;
        self.seen += deliveries.len() as u64;
        match &mut self.receipts {
            Some(receipts) => *receipts = deliveries.iter().map(|one| (one.id.clone(), one.receipt.clone())).collect(),
            // A run does not read ahead: by the time it got there, the page could be stale.
            None => self.coming = Some(self.fetch()),
        }
        let id: Arc<str> = self.queue.info.id.as_str().into();
        Ok(Some(deliveries.into_iter().map(|delivery| Letter(Message::open(id.clone(), delivery))).collect()))
    }

    pub(super) async fn delete(&mut self, ids: &[String]) -> Entries {
        let mut receipt = |id| self.receipts.as_mut()?.remove(id);
        let receipts: Vec<_> = ids.iter().map(|id| receipt(id).unwrap_or_default()).collect();
        self.queue.bulk().delete(&receipts).await
    }

    pub(super) fn finish(self, early: bool) -> Coverage {
        let gap = self.queue.stop.is_requested().then_some(Gap::Interrupted);
        let depth = if early || gap.is_some() { self.queue.info.depth.total() } else { 0 };
        Coverage { seen: self.seen, unseen: depth.saturating_sub(self.seen), gap, left_hidden: 0 }
    }
}
