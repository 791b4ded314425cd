//! What a policy does to a message that keeps failing in the same way.

use std::time::Duration;

use backstop_engine::{Action, Case, Verdict};

use crate::{Fault, Policy};

/// Where a schedule is cut off: SQS keeps a message for 14 days at most.
const HORIZON: Duration = Duration::from_hours(14 * 24);
const MAX_STEPS: usize = 1000;
/// How many quick retries in a row the schedule allows.
const QUICK_RETRIES: u32 = 2;
/// What stands in for a quick retry that is not allowed.
const SHORT_BACKOFF: Duration = Duration::from_secs(1);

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
    while steps.len() < MAX_STEPS && at <= HORIZON {
        let verdict = session.classify(&case)?;
        let (action, history) = (verdict.action, &mut case.history);
        steps.push(Step { attempt: history.attempts, at, verdict });
        let delay = match action {
            Action::Park | Action::Discard => break,
            Action::RetryNow if history.can_retry_now => {
                history.quick_retries = history.quick_retries.saturating_add(1);
                history.can_retry_now = history.quick_retries < QUICK_RETRIES;
                continue;
            }
            Action::RetryNow => SHORT_BACKOFF,
            Action::RetryAfter(delay) => delay,
        };
        at += delay;
        let millis = u32::try_from(delay.as_millis()).unwrap_or(u32::MAX);
        history.attempts = history.attempts.saturating_add(1);
        history.age_ms = history.age_ms.saturating_add(millis);
        history.failing_for_ms = history.failing_for_ms.saturating_add(millis);
        history.receives_left = history.receives_left.map(|left| left.saturating_sub(1));
        (history.quick_retries, history.can_retry_now) = (0, first.history.can_retry_now);
    }
    Ok(steps)
}
