//! Retry schedules: backoff or tiers, and their bounds.

use serde::{Deserialize, Serialize};

use crate::{Action, Class, History, Millis, Verdict};

/// This many seconds, in milliseconds.
pub const fn seconds(count: u32) -> Millis {
    count.saturating_mul(1000)
}

/// This many minutes, in milliseconds.
pub const fn minutes(count: u32) -> Millis {
    seconds(count).saturating_mul(60)
}

/// This many hours, in milliseconds.
pub const fn hours(count: u32) -> Millis {
    minutes(count).saturating_mul(60)
}

/// The waits between attempts. Backstop adds jitter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Delays {
    /// Each wait is a multiple of the one before.
    Backoff {
        /// The wait after the first attempt.
        first: Millis,
        /// How much it grows each time.
        factor: f64,
        /// The longest wait.
        max: Millis,
    },
    /// One wait for each attempt. The last repeats.
    Tiers(Vec<Millis>),
}

impl Delays {
    /// The wait after this attempt, counted from 1.
    pub fn after(&self, attempt: u32) -> Millis {
        let step = attempt.saturating_sub(1);
        match self {
            Self::Backoff { first, factor, max } => {
                let grown = f64::from(*first) * factor.powi(i32::try_from(step).unwrap_or(i32::MAX));
                (grown as Millis).min(*max)
            }
            Self::Tiers(tiers) => tiers.get(step as usize).or(tiers.last()).copied().unwrap_or(0),
        }
    }
}

/// How to retry, and when to park instead.
///
/// ```
/// use backstop_policy::testing::Case;
/// use backstop_policy::{Action, Class, Retry, minutes, seconds};
///
/// let retry = Retry::tiers([seconds(5), minutes(1)]);
/// let after = |attempt| {
///     let history = Case::new("", "").attempt(attempt).history;
///     retry.verdict("stock-level", Class::Transient, &history, None).action
/// };
/// assert_eq!([after(1), after(2), after(3)], [Action::RetryAfter(5_000), Action::RetryAfter(60_000), Action::Park]);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// The waits between attempts.
    pub delays: Delays,
    /// Park when this many attempts have failed.
    pub max_attempts: Option<u32>,
    /// Park when the message has been failing for this long, but never on its first attempt.
    pub give_up_after: Option<Millis>,
    /// Begin each attempt's retries with one inside the same invocation.
    pub retry_now: bool,
}

impl Retry {
    /// Waits that double from `first` up to `max`, for `max_attempts` attempts in all.
    pub fn backoff(first: Millis, max: Millis, max_attempts: u32) -> Self {
        Self::bounded(Delays::Backoff { first, factor: 2.0, max }, max_attempts)
    }

    /// One retry after each of these waits.
    pub fn tiers(tiers: impl Into<Vec<Millis>>) -> Self {
        let tiers = tiers.into();
        let max_attempts = u32::try_from(tiers.len() + 1).unwrap_or(u32::MAX);
        Self::bounded(Delays::Tiers(tiers), max_attempts)
    }

    fn bounded(delays: Delays, max_attempts: u32) -> Self {
        Self { delays, max_attempts: Some(max_attempts), give_up_after: None, retry_now: false }
    }

    /// The next step for a message with this history. It waits at least `retry_after`.
    pub fn verdict(&self, rule: &str, class: Class, history: &History, retry_after: Option<Millis>) -> Verdict {
        let out_of_attempts = self.max_attempts.is_some_and(|max| history.attempts >= max);
        let out_of_time = history.attempts > 1 && self.give_up_after.is_some_and(|max| history.failing_for >= max);
        let action = if self.retry_now && history.can_retry_now && history.quick_retries == 0 && retry_after.is_none() {
            Action::RetryNow
        } else if out_of_attempts || out_of_time {
            Action::Park
        } else {
            Action::RetryAfter(self.delays.after(history.attempts).max(retry_after.unwrap_or(0)))
        };
        Verdict { attempt_limit: self.max_attempts, ..Verdict::new(rule, class, action) }
    }
}
