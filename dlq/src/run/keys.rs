//! Waits for parked keys to clear. Until they do, newer messages follow into the dead-letter queue.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{ParkedKeys, Store};
use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::judge::Judge;
use crate::{DeadLetters, Redrive};

const READS_AT_ONCE: usize = 32;

pub(super) struct Keys {
    store: Option<Arc<dyn Store>>,
    patience: Duration,
    /// The messages waiting and those replayed, when they last changed.
    progress: (u64, u64),
    moved_at: Instant,
    /// The groups not seen to clear.
    pub(super) parked: Vec<String>,
}

impl Keys {
    /// None if this redrive cannot clear a key.
    pub(super) fn new(queue: &DeadLetters, redrive: &Redrive) -> Option<Self> {
        (queue.info.fifo && redrive.to.is_none() && !redrive.keep).then(|| Self {
            store: redrive.store.clone().or_else(|| queue.service.broker.own_store()),
            patience: redrive.key_patience,
            progress: (u64::MAX, 0),
            moved_at: Instant::now(),
            parked: Vec::new(),
        })
    }

    /// Whether to read the dead-letter queue again, now that it has run dry.
    pub(super) async fn expect_more(&mut self, queue: &DeadLetters, judge: &mut Judge<'_>, replayed: u64) -> bool {
        let waiting = match self.ask_store(judge).await {
            Some(0) => return false,
            Some(waiting) => waiting,
            None => {
                let followed = judge.groups.flowing().filter(|(_, followers)| *followers);
                self.parked = followed.map(|(group, _)| group.to_owned()).collect();
                if self.parked.is_empty() {
                    return false;
                }
                // With no store to ask, empty sources tell that nothing more can follow. One more
                // pass finds what was parked just before.
                let empty = sources_are_empty(queue, judge).await;
                if empty && self.progress == (0, replayed) {
                    self.parked.clear();
                    return false;
                }
                u64::from(!empty)
            }
        };
        if std::mem::replace(&mut self.progress, (waiting, replayed)) != self.progress {
            self.moved_at = Instant::now();
        }
        self.parked.sort();
        self.moved_at.elapsed() < self.patience
    }

    /// How many messages the replayed groups still wait for. None if the store cannot say.
    async fn ask_store(&mut self, judge: &mut Judge<'_>) -> Option<u64> {
        let store = self.store.as_deref()?;
        let groups: Vec<_> = judge.groups.flowing().map(|(group, _)| group.to_owned()).collect();
        let sources: Vec<_> = judge.origins.believed().map(|source| ParkedKeys::new(store, &source.info.id)).collect();
        let mut counts = Vec::new();
        for some in groups.chunks(READS_AT_ONCE) {
            let of_group = |group| try_join_all(sources.iter().map(move |keys| keys.get(group)));
            let keys = try_join_all(some.iter().map(String::as_str).map(of_group)).await.ok()?;
            counts.extend(keys.iter().map(|keys| keys.iter().map(|key| key.waiting().len() as u64).sum::<u64>()));
        }
        self.parked.clear();
        for (group, count) in groups.into_iter().zip(&counts) {
            if *count == 0 { judge.groups.close(&group) } else { self.parked.push(group) }
        }
        Some(counts.iter().sum())
    }
}

async fn sources_are_empty(queue: &DeadLetters, judge: &Judge<'_>) -> bool {
    let ids: Vec<_> = judge.origins.believed().map(|source| &source.info.id).collect();
    if !queue.knows_depth() {
        return false;
    }
    for id in ids {
        if !queue.service.broker.describe(id).await.is_ok_and(|info| info.depth.total() == 0) {
            return false;
        }
    }
    true
}
