//! Questions to a policy within a limit of time, with no long call on the caller's thread.

use std::time::Duration;

use backstop_engine::{Case, Verdict};
use tokio::task::{coop, spawn_blocking};
use tokio::time::{Instant, timeout};

use crate::sandbox::Interrupt;
use crate::{Fault, Policy, Session};

/// Fuel for a call on the caller's thread: under a millisecond. Most calls need a hundredth of it.
const INLINE_FUEL: u64 = 2_000_000;
/// Each call adds this to the batch's time, so that a large batch is not cut short for its size.
const TIME_PER_CALL: Duration = Duration::from_millis(2);

pub(super) struct TimedSession {
    policy: Policy,
    /// None while a call has it on another thread, and after such a call was dropped.
    session: Option<Session>,
    time_left: Duration,
    /// Whether a call has outrun the inline fuel.
    heavy: bool,
}

impl TimedSession {
    pub(super) fn new(policy: Policy, time_left: Duration) -> Self {
        Self { policy, session: None, time_left, heavy: false }
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(super) async fn classify(&mut self, case: &Case) -> Result<Verdict, Fault> {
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

    /// If this future is dropped, the call is interrupted and its instance freed.
    async fn classify_elsewhere(&mut self, case: &Case) -> Result<Verdict, Fault> {
        let (mut session, case) = (self.session.take().unwrap_or_else(|| self.policy.session()), case.clone());
        let mut unanswered = InterruptOnDrop(Some(session.interrupt()));
        let call = spawn_blocking(move || (session.classify_in_batch(&case), session));
        let (verdict, session) = call.await.map_err(|error| Fault::Trap(error.to_string()))?;
        unanswered.0 = None;
        self.session = Some(session);
        verdict
    }
}

struct InterruptOnDrop(Option<Interrupt>);

impl Drop for InterruptOnDrop {
    fn drop(&mut self) {
        if let Some(interrupt) = &self.0 {
            interrupt.raise();
        }
    }
}
