//! A verdict or the lack of one, in a form to compare, count and show.

use std::fmt;
use std::time::Duration;

use backstop_engine::text::printable;
use backstop_engine::{Action, Class, Verdict, format_duration};
use serde::Serialize;

/// What came of asking a policy about a failure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Outcome {
    /// It answered.
    Verdict {
        /// The class.
        class: Class,
        /// `retry`, `retry-now`, `park` or `discard`.
        action: &'static str,
        /// The delay of a `retry`, before jitter.
        #[serde(skip_serializing_if = "Option::is_none")]
        delay_ms: Option<u64>,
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

impl Outcome {
    /// Reads a policy's answer.
    pub fn of(answer: Result<Verdict, impl fmt::Display>) -> Self {
        match answer {
            Ok(Verdict { class, action, rule, sign_of_outage, .. }) => {
                let (action, delay_ms) = match action {
                    Action::RetryNow => ("retry-now", None),
                    Action::RetryAfter(delay) => ("retry", u64::try_from(delay.as_millis()).ok()),
                    Action::Park => ("park", None),
                    Action::Discard => ("discard", None),
                };
                Self::Verdict { class, action, delay_ms, rule, sign_of_outage }
            }
            Err(fault) => Self::Fault { fault: fault.to_string() },
        }
    }

    /// Whether a message would fare the same under both, whatever the rules are called.
    pub fn same_effect(&self, other: &Self) -> bool {
        let effect = |outcome: &Self| match *outcome {
            Self::Verdict { class, action, delay_ms, sign_of_outage, .. } => {
                Some((class, action, delay_ms, sign_of_outage))
            }
            Self::Fault { .. } => None,
        };
        effect(self) == effect(other)
    }
}

impl fmt::Display for Outcome {
    /// Such as `transient: retry after 4s (rule timeout)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Verdict { class, action, delay_ms, rule, sign_of_outage } => {
                write!(f, "{class}: {action}")?;
                if let Some(delay) = delay_ms {
                    write!(f, " after {}", format_duration(Duration::from_millis(*delay)))?;
                }
                write!(f, " (rule {}{})", printable(rule), if *sign_of_outage { "" } else { ", no sign of an outage" })
            }
            Self::Fault { fault } => write!(f, "fault: {fault}"),
        }
    }
}
