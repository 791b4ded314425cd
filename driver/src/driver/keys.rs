//! Moves a batch's parked keys from and to the store.

use std::collections::HashMap;

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::Run;
use crate::bulk::REQUESTS_IN_FLIGHT;
use crate::{Error, ParkedKeys, Result, Store, within};

impl Run {
    pub(super) fn store(&self) -> Result<&dyn Store> {
        let unset = || Error::Invalid("these settings need a state store; set BACKSTOP_STATE_TABLE".into());
        self.parts.store.as_deref().ok_or_else(unset)
    }

    fn keys(&self) -> Result<ParkedKeys<'_>> {
        Ok(ParkedKeys::new(self.store()?, &self.queue.id))
    }

    pub(super) async fn read_keys(&self) {
        let groups = self.batch.lock().keys_needed();
        let read = async |group: String| self.keys()?.get(&group).await;
        for (group, parked) in
            self.for_each_key(groups.into_iter().map(|group| (group.clone(), read(group))).collect()).await
        {
            if let Err(error) = &parked {
                super::log::store_failed(&self.queue.id, error);
            }
            self.batch.lock().read_key(group, parked.ok());
        }
    }

    /// Returns the groups whose messages must not be parked after all, and why.
    pub(super) async fn store_keys(&self) -> HashMap<String, String> {
        let changes = self.batch.lock().changed_keys();
        let write = async |group: String, changes: Vec<_>| self.keys()?.change(&group, &changes).await;
        let writes = changes.into_iter().map(|(group, changes)| (group.clone(), write(group, changes))).collect();
        let (mut unstored, mut released) = (HashMap::new(), HashMap::new());
        for (group, stored) in self.for_each_key(writes).await {
            match stored {
                Ok(parked) if parked.waiting().is_empty() => {
                    released.insert(group.clone(), "its group has just been released".to_owned());
                    self.batch.lock().read_key(group, Some(parked));
                }
                Ok(parked) => self.batch.lock().read_key(group, Some(parked)),
                Err(error) => drop(unstored.insert(group, error.to_string())),
            }
        }
        if !unstored.is_empty() {
            self.batch.lock().keys_not_stored(&unstored);
        }
        unstored.into_iter().chain(released).collect()
    }

    /// Makes the calls a few at a time, all within one limit.
    async fn for_each_key<T>(&self, calls: Vec<(String, impl Future<Output = Result<T>>)>) -> Vec<(String, Result<T>)> {
        if calls.is_empty() {
            return Vec::new();
        }
        let (turns, give_up) = (Semaphore::new(REQUESTS_IN_FLIGHT), self.parts.clock.now() + self.call_limit());
        let mut limited = Vec::with_capacity(calls.len());
        for (group, call) in calls {
            let turns = &turns;
            limited.push(async move {
                let _turn = turns.acquire().await;
                (group, within(self.parts.clock.until(give_up), "the state store", call).await)
            });
        }
        join_all(limited).await
    }
}
