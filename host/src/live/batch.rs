//! One batch's use of the policy: one version, a bounded wait, and no long call on the caller's thread.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Case, Classifier, Ruling, Verdict};
use tokio::task::{coop, spawn_blocking};
use tokio::time::{Instant, timeout};

use super::Shared;
use crate::{Fault, Policy, Session};

/// Fuel for a call on the caller's thread: under a millisecond. Most calls need a hundredth of it.
const INLINE_FUEL: u64 = 2_000_000;
/// Each call adds this to the batch's time, so that a large batch is not cut short for its size.
const TIME_PER_CALL: Duration = Duration::from_millis(2);
/// What decisions call the policy when there is none.
const NO_POLICY: &str = "none";

pub(super) struct Batch {
    shared: Arc<Shared>,
    /// Chosen at the first failure.
    pinned: Option<Result<Box<Pinned>, Fault>>,
    for_shadow: Vec<(Case, Ruling)>,
}

struct Pinned {
    policy: Policy,
    /// None while a call has it on another thread, and after such a call was dropped.
    session: Option<Session>,
    time_left: Duration,
    /// Whether a call has outrun the inline fuel.
    heavy: bool,
}

impl Batch {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, pinned: None, for_shadow: Vec::new() }
    }
}

#[async_trait]
impl Classifier for Batch {
    async fn classify(&mut self, case: &Case) -> Ruling {
        let pinned = match &mut self.pinned {
            Some(pinned) => pinned,
            empty => empty.insert(pin(&self.shared).await),
        };
        let ruling = match pinned {
            Ok(pinned) => {
                let verdict = pinned.classify(case).await.map_err(|fault| fault.to_string());
                Ruling { policy: pinned.policy.version(), verdict }
            }
            Err(fault) => Ruling { policy: NO_POLICY.into(), verdict: Err(fault.to_string()) },
        };
        if self.shared.shadow.is_some() && ruling.verdict.is_ok() {
            self.for_shadow.push((case.clone(), ruling.clone()));
        }
        ruling
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Some(shadow) = self.shared.shadow.as_ref().filter(|_| !self.for_shadow.is_empty()) {
            shadow.compare(std::mem::take(&mut self.for_shadow));
        }
    }
}

async fn pin(shared: &Shared) -> Result<Box<Pinned>, Fault> {
    let time_left = shared.settings.timeout;
    // With a fallback to turn to, the two share the wait.
    let patience = if shared.fallback.is_some() { time_left / 2 } else { time_left };
    let standing_in = shared.fallback.as_ref().is_some_and(|fallback| fallback.status().policy.is_some());
    let mut policy = shared.live.policy(if standing_in { Duration::ZERO } else { patience }).await;
    if let (None, Some(fallback)) = (&policy, &shared.fallback) {
        policy = fallback.policy(patience).await;
    }
    let policy = policy.ok_or_else(|| {
        Fault::NotLoaded(shared.live.status().error.map_or("it is still loading".into(), |error| error.to_string()))
    })?;
    Ok(Box::new(Pinned { policy, session: None, time_left, heavy: false }))
}

impl Pinned {
    async fn classify(&mut self, case: &Case) -> Result<Verdict, Fault> {
        coop::consume_budget().await;
        if self.time_left.is_zero() {
            return Err(Fault::TooSlow);
        }
        let began = Instant::now();
        let allowed = self.time_left.saturating_add(TIME_PER_CALL);
        let verdict = match self.classify_inline(case) {
            Some(verdict) => Ok(verdict),
            None => timeout(allowed, self.classify_elsewhere(case)).await.unwrap_or(Err(Fault::TooSlow)),
        };
        self.time_left = allowed.saturating_sub(began.elapsed());
        verdict
    }

    /// A change of thread costs far more than most calls. None if this one is not that quick, or
    /// faults: it is then made again, with all its fuel.
    fn classify_inline(&mut self, case: &Case) -> Option<Verdict> {
        let session = self.session.as_mut().filter(|session| session.is_warm() && !self.heavy)?;
        let verdict = session.classify_on(case, INLINE_FUEL);
        self.heavy = verdict.is_err();
        verdict.ok()
    }

    /// A call that is given up on runs until its fuel is gone.
    async fn classify_elsewhere(&mut self, case: &Case) -> Result<Verdict, Fault> {
        let (mut session, case) = (self.session.take().unwrap_or_else(|| self.policy.session()), case.clone());
        let call = spawn_blocking(move || (session.classify_in_batch(&case), session));
        let (verdict, session) = call.await.map_err(|error| Fault::Trap(error.to_string()))?;
        self.session = Some(session);
        verdict
    }
}
