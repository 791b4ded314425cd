//! Moves a batch's parked keys from and to the store.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::Run;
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
        let read = async |group: String| {
            let parked =
                within(self.call_limit() / 2, "the state store", async { self.keys()?.get(&group).await }).await;
            if let Err(error) = &parked {
                super::log::store_failed(&self.queue.id, error);
            }
            self.batch.lock().read_key(group, parked.ok());
        };
        join_all(groups.into_iter().map(read)).await;
    }

    /// Returns the groups whose keys could not be stored, and why.
    pub(super) async fn store_keys(&self) -> HashMap<String, String> {
        let changes = self.batch.lock().changed_keys();
        let write = async |(group, parked): (String, _)| {
            let stored =
                within(self.call_limit(), "the state store", async { self.keys()?.set(&group, &parked).await }).await;
            let problem = stored.err()?.to_string();
            self.batch.lock().key_not_stored(&group, &problem);
            Some((group, problem))
        };
        join_all(changes.into_iter().map(write)).await.into_iter().flatten().collect()
    }
}
