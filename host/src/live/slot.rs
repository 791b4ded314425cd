//! The last good policy from one source, and when to look for a newer one.

use std::sync::Arc;
use std::time::Duration;

use backstop_aws::Aws;
use backstop_engine::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::status::{Role, Status};
use super::watcher::Watcher;
use super::{News, Settings, Source};
use crate::{LoadError, Policy};

/// With no policy loaded, a failed check is repeated this soon.
const RETRY: Duration = Duration::from_secs(2);
/// How long one batch waits for a check when the policy that it has may be out of date.
const STALE_WAIT: Duration = Duration::from_millis(500);

/// Checks are driven by batches, not by a timer, because Lambda freezes between invocations.
pub(super) struct Slot {
    is_stock: bool,
    settings: Arc<Settings>,
    requests: watch::Sender<u64>,
    status: watch::Receiver<Status>,
    state: Mutex<State>,
}

struct State {
    /// Taken when the first request starts its thread.
    watcher: Option<Box<Watcher>>,
    requested_at: Option<Timestamp>,
    /// The last request for which a batch has put up with a wait.
    waited_for: u64,
}

impl Slot {
    pub(super) fn new(role: Role, source: Source, settings: &Arc<Settings>, news: &Arc<News>, aws: &Aws) -> Self {
        let (publish, status) = watch::channel(Status::default());
        let is_stock = source == Source::Stock;
        let watcher = Watcher::new(role, source, settings.clone(), news.clone(), aws.clone(), publish);
        let state = Mutex::new(State { watcher: Some(watcher.into()), requested_at: None, waited_for: 0 });
        Self { is_stock, settings: settings.clone(), requests: watch::Sender::new(0), status, state }
    }

    pub(super) fn is_stock(&self) -> bool {
        self.is_stock
    }

    pub(super) fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Asks for a check if the last is old enough, and returns at once.
    pub(super) fn refresh_if_due(&self) {
        let loaded = self.status.borrow().policy.is_some();
        let every = if loaded { self.settings.refresh } else { self.settings.refresh.min(RETRY) };
        let now = self.settings.clock.now();
        let mut state = self.state.lock();
        // A clock that was set back must not put off the next check.
        if !(loaded && self.is_stock) && state.requested_at.is_none_or(|at| now < at || now.since(at) >= every) {
            self.request(&mut state);
        }
    }

    /// Checks now, and waits for the outcome.
    pub(super) async fn load_now(&self) -> Result<Policy, LoadError> {
        let request = self.request(&mut self.state.lock());
        self.wait(|status| status.answered >= request).await;
        let Status { policy, error, .. } = self.status();
        error.map_or_else(|| policy.ok_or(LoadError::Invalid("its loader stopped".into())), Err)
    }

    /// The policy for a batch. It waits up to `patience` for a first load, and briefly after an idle spell.
    pub(super) async fn policy(&self, patience: Duration) -> Option<Policy> {
        self.refresh_if_due();
        let request = *self.requests.borrow();
        let Status { policy, answered, checked_at, .. } = self.status();
        let stale = self.settings.clock.now().since(checked_at) > self.settings.refresh.saturating_mul(3) / 2;
        let doubtful = policy.is_none() || (stale && !self.is_stock);
        if answered == 0 {
            timeout(patience, self.wait(|status| status.answered > 0)).await.ok();
        } else if doubtful && std::mem::replace(&mut self.state.lock().waited_for, request) < request {
            timeout(patience.min(STALE_WAIT), self.wait(|status| status.answered >= request)).await.ok();
        }
        self.status().policy
    }

    async fn wait(&self, until: impl Fn(&Status) -> bool) {
        self.status.clone().wait_for(until).await.ok();
    }

    fn request(&self, state: &mut State) -> u64 {
        state.requested_at = Some(self.settings.clock.now());
        if let Some(watcher) = state.watcher.take() {
            watcher.spawn(self.requests.subscribe());
        }
        self.requests.send_modify(|number| *number += 1);
        *self.requests.borrow()
    }
}
