//! The state store as one instance reaches it, with its faults and an operator who releases keys.

use std::future::pending;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Entry, Error, Result, Store};
use backstop_engine::{ParkedKey, Timestamp};
use tokio::time::{Instant, sleep};

use super::sandbox::Sandbox;

const LATENCY: Duration = Duration::from_millis(5);
const NEVER: Timestamp = Timestamp::from_millis(u64::MAX);

impl Sandbox {
    async fn on_store<T>(&self, apply: impl FnOnce() -> T) -> Result<T> {
        let dice = &self.world.dice;
        self.world.ledger.lock().summary.table_requests += 1;
        dice.before_call();
        sleep(LATENCY).await;
        if !dice.upsets(dice.chaos.store) {
            return Ok(apply());
        }
        self.traces.lock().store_failed_at = Some(Instant::now());
        if dice.below(2) == 0 {
            apply();
        }
        if dice.below(3) == 0 {
            pending::<()>().await;
        }
        Err(Error::Unavailable("the state store did not answer".into()))
    }

    fn read(&self, key: &str) -> Option<Entry> {
        self.world.store.lock().get(key).cloned()
    }

    fn value(&self, key: &str) -> Option<String> {
        self.read(key).map(|entry| entry.value)
    }

    fn write(&self, key: &str, value: Option<&str>, expires: Option<Timestamp>) {
        let Some(value) = value else { return drop(self.world.store.lock().remove(key)) };
        let before = self.value(key).map(|value| waiting_in(&value)).unwrap_or_default();
        for newcomer in waiting_in(value).iter().filter(|id| !before.contains(id)) {
            let (traces, mut ledger) = (self.traces.lock(), self.world.ledger.lock());
            match traces.in_hand.iter().find(|held| held.first_id == *newcomer) {
                Some(held) => ledger.listed(&self.world.scenario, held.number, held.sequence.clone()),
                // An instance can only park what it holds, so this comes from an old reading of the key.
                None => ledger.summary.audit.releases_undone += 1,
            }
        }
        self.world.store.lock().insert(key.into(), Entry { value: value.into(), expires: expires.unwrap_or(NEVER) });
    }

    fn release_by_chance(&self, key: &str) {
        let dice = &self.world.dice;
        if let Some(group) = key.rsplit_once("#group-").and_then(|(_, number)| number.parse().ok())
            && self.read(key).is_some()
            && dice.strikes(dice.chaos.release)
        {
            self.write(key, None, None);
            self.world.ledger.lock().released(group);
        }
    }
}

/// Empty for a value that is no parked key.
fn waiting_in(value: &str) -> Vec<String> {
    serde_json::from_str::<ParkedKey>(value).unwrap_or_default().waiting().to_vec()
}

#[async_trait]
impl Store for Sandbox {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        let value = self.on_store(|| self.value(key)).await?;
        self.release_by_chance(key);
        Ok(value)
    }

    async fn put(&self, key: &str, value: &str, expires: Option<Timestamp>) -> Result<()> {
        self.on_store(|| {
            // Only the record of a success is put with an expiry.
            let is_record = expires.is_some() && self.value(key).as_deref() != Some(value);
            self.traces.lock().records += usize::from(is_record);
            self.write(key, Some(value), expires);
        })
        .await
    }

    async fn put_new(&self, key: &str, value: &str, expires: Timestamp, now: Timestamp) -> Result<Option<Entry>> {
        self.on_store(|| {
            let standing = self.read(key).filter(|entry| entry.expires > now);
            if standing.is_none() {
                self.write(key, Some(value), Some(expires));
            }
            standing
        })
        .await
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        new: Option<&str>,
        expires: Option<Timestamp>,
    ) -> Result<bool> {
        self.on_store(|| {
            let matches = self.value(key).as_deref() == expected;
            if matches {
                self.write(key, new, expires);
            }
            matches
        })
        .await
    }

    async fn remove(&self, key: &str) -> Result<()> {
        self.on_store(|| self.write(key, None, None)).await
    }
}
