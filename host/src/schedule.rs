//! What a policy does to a message that keeps failing in the same way.

use std::time::Duration;

use backstop_engine::{Action, Case, Settings, Verdict};

use crate::sandbox::millis;
use crate::{Fault, Policy};

/// Where a schedule is cut off: SQS keeps a message for 14 days at most.
const HORIZON: Duration = Duration::from_hours(14 * 24);
const MAX_STEPS: usize = 1000;

/// One failure in a schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// Which attempt failed. A quick retry has the number of the attempt that it repeats.
    pub attempt: u32,
    /// The time since the first step.
    pub at: Duration,
    /// What the policy said.
    pub verdict: Verdict,
}

impl Step {
    /// Whether the message is parked or discarded here.
    pub fn gives_up(&self) -> bool {
        matches!(self.verdict.action, Action::Park | Action::Discard)
    }
}

/// Asks `policy` about `first`, and again after each retry that it asks for.
///
/// The last step parks or discards, unless the policy is still retrying after 14 days or 1,000
/// steps. Jitter, the queue's limits and the operator's ceilings are left out.
///
/// ```
/// use backstop_engine::{Action, Case, Failure};
///
/// let failure = Failure::new("TimeoutError", "timed out").into();
/// let first = Case { failure, message: Default::default(), history: Default::default() };
/// let steps = backstop_host::schedule(&backstop_host::Policy::stock()?, &first)?;
/// assert!(steps.len() > 3);
/// assert_eq!(steps.last().unwrap().verdict.action, Action::Park);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn schedule(policy: &Policy, first: &Case) -> Result<Vec<Step>, Fault> {
    let (mut session, mut case) = (policy.session(), first.clone());
    let (mut steps, mut at) = (Vec::new(), Duration::ZERO);
    let quick_retries = Settings::default().quick_retries;
    while steps.len() < MAX_STEPS && at <= HORIZON {
        let verdict = session.classify(&case)?;
        let (action, history) = (verdict.action, &mut case.history);
        steps.push(Step { attempt: history.attempts, at, verdict });
        let delay = match action {
            Action::Park | Action::Discard => break,
            Action::RetryNow if history.can_retry_now => {
                history.quick_retries = history.quick_retries.saturating_add(1);
                history.can_retry_now = history.quick_retries < quick_retries;
                continue;
            }
            Action::RetryNow | Action::RetryAfter(_) => action.wait(history.attempts),
        };
        at += delay;
        let millis = millis(delay);
        history.attempts = history.attempts.saturating_add(1);
        history.age_ms = history.age_ms.saturating_add(millis);
        history.failing_for_ms = history.failing_for_ms.saturating_add(millis);
        history.receives_left = history.receives_left.map(|left| left.saturating_sub(1));
        (history.quick_retries, history.can_retry_now) = (0, first.history.can_retry_now);
    }
    Ok(steps)
}
