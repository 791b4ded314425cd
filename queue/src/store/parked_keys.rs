//! How parked keys are kept in the store.

use backstop_engine::ParkedKey;

use crate::{Error, Result, Store};

/// The parked keys of one FIFO queue.
pub struct ParkedKeys<'a> {
    store: &'a dyn Store,
    queue: &'a str,
}

impl<'a> ParkedKeys<'a> {
    /// `queue` is the queue's id.
    pub fn new(store: &'a dyn Store, queue: &'a str) -> Self {
        Self { store, queue }
    }

    /// The messages of `group` that wait in the dead-letter queue.
    pub async fn get(&self, group: &str) -> Result<ParkedKey> {
        let key = self.key(group);
        let Some(json) = self.store.get(&key).await? else { return Ok(ParkedKey::default()) };
        serde_json::from_str(&json)
            .map_err(|error| Error::Invalid(format!("the state of {key} is damaged ({error}); release the key")))
    }

    /// Lets new messages of `group` run. Its dead letters stay where they are.
    pub async fn release(&self, group: &str) -> Result<()> {
        self.store.remove(&self.key(group), None).await
    }

    pub(crate) async fn set(&self, group: &str, parked: &ParkedKey) -> Result<()> {
        if parked.waiting().is_empty() {
            return self.release(group).await;
        }
        let json = serde_json::to_string(parked).map_err(|error| Error::Invalid(error.to_string()))?;
        self.store.put(&self.key(group), &json, None).await
    }

    fn key(&self, group: &str) -> String {
        format!("parked#{}#{group}", self.queue)
    }
}
