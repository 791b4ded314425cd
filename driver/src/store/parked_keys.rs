//! How parked keys are kept in the store.

use backstop_engine::{KeyChange, ParkedKey};

use crate::{Error, Result, Store};

/// Only one instance at a time has a group's messages, so a write seldom meets another.
const WRITE_TRIES: usize = 4;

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
        parse(&key, self.store.get(&key).await?.as_deref())
    }

    /// Lets new messages of `group` run. Its dead letters stay where they are.
    pub async fn release(&self, group: &str) -> Result<()> {
        self.store.remove(&self.key(group)).await
    }

    /// Makes `changes` to the key as it stands now, and returns the result. What another writer has done
    /// meanwhile, such as a release, is kept.
    pub(crate) async fn change(&self, group: &str, changes: &[KeyChange]) -> Result<ParkedKey> {
        let key = self.key(group);
        for _ in 0..WRITE_TRIES {
            let old = self.store.get(&key).await?;
            let mut parked = parse(&key, old.as_deref())?;
            changes.iter().for_each(|change| parked.apply(change));
            let json = serde_json::to_string(&parked).map_err(|error| Error::Invalid(error.to_string()))?;
            let new = Some(json).filter(|_| !parked.waiting().is_empty());
            if new == old || self.store.compare_and_swap(&key, old.as_deref(), new.as_deref(), None).await? {
                return Ok(parked);
            }
        }
        Err(Error::Unavailable(format!("another writer keeps changing the state of {key}")))
    }

    fn key(&self, group: &str) -> String {
        format!("parked#{}#{group}", self.queue)
    }
}

fn parse(key: &str, json: Option<&str>) -> Result<ParkedKey> {
    let damaged = |error| Error::Invalid(format!("the state of {key} is damaged ({error}); release the key"));
    json.map_or_else(|| Ok(ParkedKey::default()), |json| serde_json::from_str(json).map_err(damaged))
}
