//! How workers with no state table let `backstop status` see their guards.
//!
//! Each keeps its own guard, and posts what is wrong in the broker's own store. No decision reads a notice, and a
//! healthy worker writes none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Clock, Error, Report, Result, Store, within};
use backstop_engine::{Incident, Outage, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Health;
use crate::Queue;

const VERSION: u32 = 1;
const RENEW_EVERY: Duration = Duration::from_secs(30);
/// The notice of a worker that was killed lapses after this.
const GOOD_FOR: Duration = Duration::from_secs(90);
const BETWEEN_POSTS: Duration = Duration::from_secs(2);
const POST_LIMIT: Duration = Duration::from_secs(20);
/// A worker that is stopping waits no longer than this to take its notice down.
const WITHDRAW_LIMIT: Duration = Duration::from_secs(3);
const MOST_TRIES: u32 = 5;
/// In a larger fleet the rest would only repeat these, and the item has to fit in one record.
const MOST_NOTICES: usize = 32;

/// This is a stored format.
#[derive(Serialize, Deserialize)]
struct Board {
    v: u32,
    /// By a random name that each worker takes.
    notices: BTreeMap<String, Posted>,
}

#[derive(Serialize, Deserialize)]
struct Posted {
    until: Timestamp,
    #[serde(flatten)]
    trouble: Trouble,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Trouble {
    outage: Option<Outage>,
    incidents: Vec<Incident>,
}

impl Board {
    /// The notices in `json` that have not lapsed.
    fn read(json: Option<&str>, now: Timestamp) -> Result<Self> {
        let Some(json) = json else { return Ok(Self { v: VERSION, notices: BTreeMap::new() }) };
        let board = serde_json::from_str(json).ok().filter(|board: &Self| board.v == VERSION);
        let mut board = board
            .ok_or_else(|| Error::Invalid("the workers' notices are a later release's; upgrade Backstop".into()))?;
        board.notices.retain(|_, posted| posted.until > now);
        Ok(board)
    }
}

fn key(queue: &str) -> String {
    format!("notices#{queue}")
}

/// Adds what each worker of `queue` has posted.
pub(super) async fn add_all(store: &dyn Store, queue: &str, now: Timestamp, health: &mut Health) -> Result<()> {
    let board = Board::read(store.get(&key(queue)).await?.as_deref(), now)?;
    board.notices.into_values().for_each(|Posted { trouble, .. }| health.add(trouble.outage, trouble.incidents));
    Ok(())
}

/// One worker's notice, which is kept up to date in the background.
pub struct Notice {
    trouble: watch::Sender<Trouble>,
    posting: Option<JoinHandle<()>>,
}

impl Notice {
    /// A blank notice for a worker of `queue`. It goes nowhere if the broker has no store of its own.
    pub fn new(queue: &Queue) -> Self {
        let (trouble, changes) = watch::channel(Trouble::default());
        let posting = queue.broker.own_store().map(|store| {
            let worker = format!("{:016x}", fastrand::u64(..));
            tokio::spawn(Poster { store, key: key(&queue.info.id), worker, clock: queue.clock() }.follow(changes))
        });
        Self { trouble, posting }
    }

    /// Takes in what the guard said after a batch.
    pub fn update(&self, report: &Report) {
        let now = Trouble { outage: report.outage, incidents: report.incidents.clone() };
        self.trouble.send_if_modified(|trouble| std::mem::replace(trouble, now) != *trouble);
    }

    /// Takes it down, since a worker's guard ends with it.
    pub async fn withdraw(self) {
        drop(self.trouble);
        if let Some(posting) = self.posting {
            // It lapses by itself if the store is out of reach.
            let _ = timeout(WITHDRAW_LIMIT, posting).await;
        }
    }
}

struct Poster {
    store: Arc<dyn Store>,
    key: String,
    worker: String,
    clock: Clock,
}

impl Poster {
    async fn follow(self, mut changes: watch::Receiver<Trouble>) {
        let mut may_be_posted = false;
        // It ends when the worker drops its end of the channel.
        while !matches!(timeout(RENEW_EVERY, changes.changed()).await, Ok(Err(_))) {
            let trouble = Some(changes.borrow_and_update().clone()).filter(|trouble| *trouble != Trouble::default());
            if trouble.is_some() || may_be_posted {
                let result = self.post(trouble.as_ref()).await;
                may_be_posted = trouble.is_some() || result.is_err();
                // A rest that only the worker's end cuts short.
                let _ = timeout(BETWEEN_POSTS, changes.clone().wait_for(|_| false)).await;
            }
        }
        if may_be_posted {
            let _ = self.post(None).await;
        }
    }

    /// Replaces this worker's notice, or with None removes it.
    async fn post(&self, trouble: Option<&Trouble>) -> Result<()> {
        let posting = async {
            for _ in 0..MOST_TRIES {
                if self.try_to_post(trouble).await? {
                    return Ok(());
                }
            }
            Err(Error::Unavailable("other workers kept writing first".into()))
        };
        within(POST_LIMIT, "the broker's store", posting).await
    }

    async fn try_to_post(&self, trouble: Option<&Trouble>) -> Result<bool> {
        let (before, now) = (self.store.get(&self.key).await?, self.clock.now());
        let (mut board, until) = (Board::read(before.as_deref(), now)?, now + GOOD_FOR);
        board.notices.remove(&self.worker);
        if let Some(trouble) = trouble.filter(|_| board.notices.len() < MOST_NOTICES) {
            board.notices.insert(self.worker.clone(), Posted { until, trouble: trouble.clone() });
        }
        let after = serde_json::to_string(&board).ok().filter(|_| !board.notices.is_empty());
        if after == before {
            return Ok(true);
        }
        self.store.compare_and_swap(&self.key, before.as_deref(), after.as_deref(), Some(until)).await
    }
}
