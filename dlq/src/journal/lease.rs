//! The right to change one dead-letter queue, among all who share journals in S3.
//!
//! Its holder keeps rewriting one object. Whoever sees that object stay the same for long enough may take
//! it over. So a killed run gives up its lease, and no two clocks are ever compared.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use backstop_driver::terminal::printable;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::bucket::{Bucket, Object};
use super::names;
use crate::{DeadLetters, Error, Result};

const VERSION: u32 = 1;
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// The holder acts on a renewal for this long, which is well short of a takeover.
const TRUSTED_FOR: Duration = Duration::from_secs(15);
const ABANDONED_AFTER: Duration = Duration::from_secs(30);
const WATCH_EVERY: Duration = Duration::from_millis(500);

/// The object. This is a stored format.
#[derive(Serialize, Deserialize)]
struct Record {
    v: u32,
    queue: String,
    /// None once it has been released.
    holder: Option<String>,
    who: String,
    /// Tells one holder's writes from any other's.
    token: String,
    /// A tag changes only when the bytes do.
    renewals: u64,
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}

/// Dropping it stops the renewals, as a kill would.
pub(crate) struct Lease {
    held: Arc<Mutex<Held>>,
    _renewing: JoinSet<()>,
}

struct Held {
    bucket: Arc<Bucket>,
    name: String,
    record: Record,
    tag: Option<String>,
    /// When the last confirmed write began. Only the wall clock counts the time for which a laptop sleeps.
    renewed_at: (Instant, SystemTime),
}

impl Lease {
    /// `task` and `who` tell others what they are waiting for.
    pub(super) async fn take(bucket: Arc<Bucket>, queue: &DeadLetters, task: &str, who: &str) -> Result<Self> {
        let (address, token) = (queue.address(), format!("{:032x}", fastrand::u128(..)));
        let name = format!("leases/{}.json", names::of_queue(&address));
        let record =
            Record { v: VERSION, queue: address, holder: Some(task.into()), who: who.into(), token, renewals: 0 };
        let mut held = Held { bucket, name, record, tag: None, renewed_at: (Instant::now(), SystemTime::now()) };
        held.tag = held.wait_until_free(queue).await?;
        if !held.write().await? {
            return Err(held.refusal(held.bucket.get(&held.name).await?.as_ref()));
        }
        let (held, mut renewing) = (Arc::new(Mutex::new(held)), JoinSet::new());
        renewing.spawn(keep_renewing(held.clone()));
        Ok(Self { held, _renewing: renewing })
    }

    /// Fails unless nobody else can have the lease now.
    pub(super) async fn check(&self) -> Result<()> {
        let mut held = self.held.lock().await;
        let (steady, wall) = held.renewed_at;
        let age = steady.elapsed().max(wall.elapsed().unwrap_or_default());
        if age < TRUSTED_FOR || held.write().await? {
            return Ok(());
        }
        Err(Error::Busy(format!("another process took over {} while this one was out of touch", held.record.queue)))
    }

    /// If this fails, the next run only has to wait.
    pub(super) async fn release(self) {
        let mut held = self.held.lock().await;
        held.record.holder = None;
        held.write().await.ok();
    }
}

async fn keep_renewing(held: Arc<Mutex<Held>>) {
    loop {
        sleep(RENEW_EVERY).await;
        // An error may pass. If it does not, `check` reports it.
        if let Ok(false) = held.lock().await.write().await {
            return;
        }
    }
}

impl Held {
    /// False if another has written the object.
    async fn write(&mut self) -> Result<bool> {
        let began = (Instant::now(), SystemTime::now());
        self.record.renewals += 1;
        let bytes = serde_json::to_vec(&self.record).unwrap_or_default();
        let is_ours = |found: &[u8]| Record::parse(found).is_some_and(|found| found.token == self.record.token);
        let Some(tag) = self.bucket.replace(&self.name, &bytes, self.tag.as_deref(), is_ours).await? else {
            return Ok(false);
        };
        (self.tag, self.renewed_at) = (Some(tag), began);
        Ok(true)
    }

    /// The tag of the object once it is released or abandoned. It fails as soon as a holder shows signs of life.
    async fn wait_until_free(&self, queue: &DeadLetters) -> Result<Option<String>> {
        let mut first_seen: Option<(String, Instant)> = None;
        loop {
            let asked_at = Instant::now();
            let Some(object) = self.bucket.get(&self.name).await? else { return Ok(None) };
            if Record::parse(&object.bytes).is_some_and(|record| record.v == VERSION && record.holder.is_none()) {
                return Ok(Some(object.tag));
            }
            let (tag, seen_at) = first_seen.get_or_insert_with(|| (object.tag.clone(), Instant::now()));
            if *tag != object.tag || queue.is_cancelled() {
                return Err(self.refusal(Some(&object)));
            }
            if asked_at.duration_since(*seen_at) >= ABANDONED_AFTER {
                return Ok(Some(object.tag));
            }
            sleep(WATCH_EVERY).await;
        }
    }

    fn refusal(&self, found: Option<&Object>) -> Error {
        let rival = found.and_then(|object| Record::parse(&object.bytes));
        let rival = rival.and_then(|rival| Some(format!(": a {} by {}", rival.holder?, rival.who))).unwrap_or_default();
        let queue = &self.record.queue;
        Error::Busy(format!("another process is changing {queue}{}; wait for it to end", printable(&rival)))
    }
}
