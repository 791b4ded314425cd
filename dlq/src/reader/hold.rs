//! Keeps received messages hidden for as long as the process lives, and little longer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Error, Hide};
use backstop_engine::Delivery;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use crate::DeadLetters;

const SHORTEST_LEASE: Duration = Duration::from_secs(20);
const LONGEST_LEASE: Duration = Duration::from_mins(2);
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Changes in one round of calls, which has a time limit of its own.
const ROUND: usize = 5000;

/// How long work of this age hides a message at a time. Long work renews less often.
pub(crate) fn lease_after(age: Duration) -> Duration {
    Duration::from_secs(age.clamp(SHORTEST_LEASE, LONGEST_LEASE).as_secs())
}

struct Lease {
    receipt: Box<str>,
    renew_at: Instant,
}

/// By message id.
type Leases = Arc<Mutex<HashMap<Box<str>, Lease>>>;

/// The messages that one reader has hidden. Dropping it lets their leases run out.
pub(super) struct Hold {
    queue: DeadLetters,
    leases: Leases,
    began: Instant,
    alive: oneshot::Sender<()>,
    heartbeat: JoinHandle<()>,
}

impl Hold {
    pub(super) fn new(queue: &DeadLetters) -> Self {
        let (leases, began) = (Leases::default(), Instant::now());
        let (alive, ended) = oneshot::channel();
        let heartbeat = tokio::spawn(keep_hidden(queue.clone(), leases.clone(), began, ended));
        Self { queue: queue.clone(), leases, began, alive, heartbeat }
    }

    /// The visibility timeout to ask for now.
    pub(super) fn lease(&self) -> Duration {
        lease_after(self.began.elapsed())
    }

    /// Holds a delivery. False if it was held already, and its lease had run out.
    pub(super) fn add(&self, delivery: &Delivery, lease: Duration) -> bool {
        let lease = Lease { receipt: delivery.receipt.as_str().into(), renew_at: Instant::now() + lease / 2 };
        self.leases.lock().insert(delivery.id.as_str().into(), lease).is_none()
    }

    /// The latest receipt of a held message.
    pub(super) fn receipt(&self, id: &str) -> Option<String> {
        self.leases.lock().get(id).map(|lease| lease.receipt.to_string())
    }

    pub(super) fn forget(&self, id: &str) {
        self.leases.lock().remove(id);
    }

    pub(super) fn len(&self) -> u64 {
        self.leases.lock().len() as u64
    }

    /// Shows everything again. Returns how many stay hidden until their leases run out.
    pub(super) async fn release(self) -> u64 {
        // A renewal that landed after the release would hide its messages again.
        drop(self.alive);
        self.heartbeat.await.ok();
        let mut leases = std::mem::take(&mut *self.leases.lock()).into_values();
        let mut failed = 0;
        loop {
            let show = |lease: Lease| Hide { receipt: lease.receipt.into(), duration: Duration::ZERO };
            let changes: Vec<_> = leases.by_ref().take(ROUND).map(show).collect();
            let results = self.queue.bulk().hide(&changes).await;
            // An invalid receipt is of a message that is visible already, or gone.
            let refused = results.iter().filter(|result| !matches!(result, Ok(()) | Err(Error::Invalid(_)))).count();
            failed += refused;
            if refused == changes.len() {
                return (failed + leases.len()) as u64;
            }
        }
    }
}

async fn keep_hidden(queue: DeadLetters, leases: Leases, began: Instant, mut ended: oneshot::Receiver<()>) {
    while timeout(HEARTBEAT, &mut ended).await.is_err() {
        let now = Instant::now();
        let due: Vec<_> =
            leases.lock().iter().filter(|(_, lease)| lease.renew_at <= now).map(|(id, _)| id.clone()).collect();
        for ids in due.chunks(ROUND) {
            if ended.try_recv() != Err(oneshot::error::TryRecvError::Empty) {
                return;
            }
            renew(&queue, &leases, ids, lease_after(began.elapsed())).await;
        }
    }
}

/// A renewal that fails is left at that: the reader knows the message when it comes round again.
async fn renew(queue: &DeadLetters, leases: &Leases, ids: &[Box<str>], duration: Duration) {
    let renew_at = Instant::now() + duration / 2;
    let mut changes = Vec::with_capacity(ids.len());
    for id in ids {
        if let Some(lease) = leases.lock().get_mut(id) {
            lease.renew_at = renew_at;
            changes.push(Hide { receipt: lease.receipt.to_string(), duration });
        }
    }
    queue.bulk().hide(&changes).await;
}
