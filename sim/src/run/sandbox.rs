//! What one instance reaches other than SQS: the scenario's handler, and the state store.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Failure, Job, Timestamp};
use backstop_queue::{Entry, Error, Handler, Result, Store};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::World;

const STORE_LATENCY: Duration = Duration::from_millis(5);
const NEVER: Timestamp = Timestamp::from_millis(u64::MAX);

pub(super) struct Sandbox {
    pub(super) world: Arc<World>,
    pub(super) traces: Mutex<Traces>,
}

/// What the current invocation has done toward idempotency.
#[derive(Default)]
pub(super) struct Traces {
    pub(super) succeeded: Vec<u32>,
    pub(super) records: usize,
    pub(super) store_failed: bool,
}

#[async_trait]
impl Handler for Sandbox {
    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(jobs.len());
        for job in jobs {
            results.push(self.work(job.message.body()).await);
        }
        results
    }
}

impl Sandbox {
    async fn work(&self, body: &str) -> Result<(), Failure> {
        let World { scenario, dice, ledger, start, .. } = &*self.world;
        let number = scenario.number_in(body).ok_or_else(|| Failure::new("UnknownMessage", "the body was changed"))?;
        let outage = scenario.outage.as_ref().filter(|outage| (outage.start..outage.end()).contains(&start.elapsed()));
        let call = ledger.lock().called(number, outage.is_some());
        dice.before_call();
        sleep(scenario.traffic.handler_time).await;
        if dice.strikes(dice.chaos.handler) {
            match dice.below(3) {
                // Unlike `panic!`, this prints nothing.
                0 => std::panic::resume_unwind(Box::new("a simulated panic")),
                1 => pending().await,
                _ => sleep(dice.up_to(scenario.fleet.timeout)).await,
            }
        }
        if scenario.is_poison(number) {
            return Err(scenario.traffic.poison_failure.clone());
        }
        if let Some(outage) = outage {
            return Err(outage.failure.clone());
        }
        if scenario.is_flaky(number, call) {
            return Err(Failure::new("TimeoutError", "timed out"));
        }
        ledger.lock().succeeded(scenario, number, start.elapsed());
        self.traces.lock().succeeded.push(number);
        Ok(())
    }

    async fn on_store<T>(&self, apply: impl FnOnce(&mut HashMap<String, Entry>) -> T) -> Result<T> {
        let dice = &self.world.dice;
        dice.before_call();
        sleep(STORE_LATENCY).await;
        if !dice.strikes(dice.chaos.store) {
            return Ok(apply(&mut self.world.store.lock()));
        }
        self.traces.lock().store_failed = true;
        if dice.below(2) == 0 {
            apply(&mut self.world.store.lock());
        }
        if dice.below(3) == 0 {
            pending::<()>().await;
        }
        Err(Error::Unavailable("the state store did not answer".into()))
    }
}

#[async_trait]
impl Store for Sandbox {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        self.on_store(|store| store.get(key).map(|entry| entry.value.clone())).await
    }

    async fn put(&self, key: &str, value: &str, expires: Option<Timestamp>) -> Result<()> {
        self.on_store(|store| {
            // Only the record of a success is put with an expiry.
            let replaced = store.insert(key.into(), Entry { value: value.into(), expires: expires.unwrap_or(NEVER) });
            let is_new = replaced.is_none_or(|entry| entry.value != value);
            self.traces.lock().records += usize::from(expires.is_some() && is_new);
        })
        .await
    }

    async fn put_new(&self, key: &str, value: &str, expires: Timestamp, now: Timestamp) -> Result<Option<Entry>> {
        self.on_store(|store| {
            let standing = store.get(key).filter(|entry| entry.expires > now).cloned();
            if standing.is_none() {
                store.insert(key.into(), Entry { value: value.into(), expires });
            }
            standing
        })
        .await
    }

    async fn renew(&self, key: &str, value: &str, expires: Timestamp) -> Result<()> {
        self.on_store(|store| {
            if let Some(entry) = store.get_mut(key).filter(|entry| entry.value == value) {
                entry.expires = expires;
            }
        })
        .await
    }

    async fn remove(&self, key: &str, only_if: Option<&str>) -> Result<()> {
        self.on_store(|store| {
            if store.get(key).is_some_and(|entry| only_if.is_none_or(|value| entry.value == value)) {
                store.remove(key);
            }
        })
        .await
    }
}
