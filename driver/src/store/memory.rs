//! A store that lasts as long as its process.

use std::collections::HashMap;

use async_trait::async_trait;
use backstop_engine::Timestamp;
use parking_lot::Mutex;

use crate::{Entry, Result, Store};

/// A store for trials and tests. It never drops what has expired.
#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<HashMap<String, Entry>>);

fn entry(value: &str, expires: Option<Timestamp>) -> Entry {
    Entry { value: value.into(), expires: expires.unwrap_or(Timestamp::from_millis(u64::MAX)) }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(self.0.lock().get(key).map(|entry| entry.value.clone()))
    }

    async fn put(&self, key: &str, value: &str, expires: Option<Timestamp>) -> Result<()> {
        self.0.lock().insert(key.into(), entry(value, expires));
        Ok(())
    }

    async fn put_new(&self, key: &str, value: &str, expires: Timestamp, now: Timestamp) -> Result<Option<Entry>> {
        let mut entries = self.0.lock();
        let standing = entries.get(key).filter(|entry| entry.expires > now).cloned();
        if standing.is_none() {
            entries.insert(key.into(), entry(value, Some(expires)));
        }
        Ok(standing)
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        new: Option<&str>,
        expires: Option<Timestamp>,
    ) -> Result<bool> {
        let mut entries = self.0.lock();
        if entries.get(key).map(|entry| &*entry.value) != expected {
            return Ok(false);
        }
        match new {
            Some(value) => entries.insert(key.into(), entry(value, expires)),
            None => entries.remove(key),
        };
        Ok(true)
    }

    async fn remove(&self, key: &str) -> Result<()> {
        self.0.lock().remove(key);
        Ok(())
    }
}
