//! A verdict or the lack of one, in a form to compare, count and show.

use std::fmt;
use std::time::Duration;

use backstop_driver::terminal::printable;
use backstop_engine::{Action, Class, Verdict};
use serde::Serialize;

use crate::sandbox::millis;

/// What came of asking a policy about a failure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Answer {
    /// It answered.
    Verdict {
        /// The class.
        class: Class,
        /// `retry`, `retry-now`, `park` or `discard`.
        action: &'static str,
        /// The delay of a `retry`, before jitter.
        #[serde(skip_serializing_if = "Option::is_none")]
        delay_ms: Option<u32>,
        /// The rule that decided.
        rule: String,
        /// Whether the failure counts toward the breaker and the park budget.
        sign_of_outage: bool,
    },
    /// It did not.
    Fault {
        /// Why.
        fault: String,
    },
}

impl From<Verdict> for Answer {
    fn from(Verdict { class, action, rule, sign_of_outage, .. }: Verdict) -> Self {
        let delay_ms = if let Action::RetryAfter(delay) = action { Some(millis(delay)) } else { None };
        Self::Verdict { class, action: action_name(action), delay_ms, rule, sign_of_outage }
    }
}

impl Answer {
    /// Reads a policy's answer.
    pub fn of(answer: Result<Verdict, impl fmt::Display>) -> Self {
        answer.map_or_else(|fault| Self::Fault { fault: fault.to_string() }, Self::from)
    }

    /// The rule that decided.
    pub fn rule(&self) -> Option<&str> {
        match self {
            Self::Verdict { rule, .. } => Some(rule),
            Self::Fault { .. } => None,
        }
    }

    /// Whether a message would fare the same under both, whatever the rules are called.
    pub fn same_effect(&self, other: &Self) -> bool {
        let effect = |answer: &Self| match *answer {
            Self::Verdict { class, action, delay_ms, sign_of_outage, .. } => {
                Some((class, action, delay_ms, sign_of_outage))
            }
            Self::Fault { .. } => None,
        };
        effect(self) == effect(other)
    }
}

impl fmt::Display for Answer {
    /// Such as `transient: retry after 4s (rule timeout)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Verdict { class, action, delay_ms, rule, sign_of_outage } => {
                write!(f, "{class}: {action}")?;
                if let Some(delay) = delay_ms {
                    write!(f, " after {}", exact_duration(Duration::from_millis((*delay).into())))?;
                }
                write!(f, " (rule {}{})", printable(rule), if *sign_of_outage { "" } else { ", no sign of an outage" })
            }
            Self::Fault { fault } => write!(f, "fault: {fault}"),
        }
    }
}

pub(crate) fn action_name(action: Action) -> &'static str {
    match action {
        Action::RetryNow => "retry-now",
        Action::RetryAfter(_) => "retry",
        Action::Park => "park",
        Action::Discard => "discard",
    }
}

/// Not rounded, or two delays that differ could read the same.
pub(crate) fn exact_duration(span: Duration) -> String {
    humantime::format_duration(span).to_string()
}
