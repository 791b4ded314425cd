//! One batch's use of the policy: one version, and a bounded wait for it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{Case, Classifier, PolicyAnswer};

use super::Shared;
use super::timed::TimedSession;
use crate::Fault;

/// What decisions call the policy when there is none.
const NO_POLICY: &str = "none";

pub(super) struct Batch {
    shared: Arc<Shared>,
    /// Chosen at the first failure.
    pinned: Option<Result<Box<TimedSession>, Fault>>,
    for_shadow: Vec<(Case, PolicyAnswer)>,
}

impl Batch {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, pinned: None, for_shadow: Vec::new() }
    }
}

#[async_trait]
impl Classifier for Batch {
    async fn classify(&mut self, case: &Case) -> PolicyAnswer {
        let pinned = match &mut self.pinned {
            Some(pinned) => pinned,
            empty => empty.insert(pin(&self.shared).await),
        };
        let answer = match pinned {
            Ok(pinned) => {
                let verdict = pinned.classify(case).await.map_err(|fault| fault.to_string());
                PolicyAnswer { policy: pinned.policy().version(), verdict }
            }
            Err(fault) => PolicyAnswer { policy: NO_POLICY.into(), verdict: Err(fault.to_string()) },
        };
        if self.shared.shadow.is_some() && answer.verdict.is_ok() {
            self.for_shadow.push((case.clone(), answer.clone()));
        }
        answer
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Some(shadow) = self.shared.shadow.as_ref().filter(|_| !self.for_shadow.is_empty()) {
            shadow.compare(std::mem::take(&mut self.for_shadow));
        }
    }
}

async fn pin(shared: &Shared) -> Result<Box<TimedSession>, Fault> {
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
    Ok(Box::new(TimedSession::new(policy, time_left)))
}
