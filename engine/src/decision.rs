//! What became of each message of a batch.

use std::sync::Arc;
use std::time::Duration;

use crate::{Context, Failure, History, Message, Reason, Verdict};

/// Why a message waits when no policy asked it to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum HoldCause {
    /// The breaker is open.
    Breaker,
    /// It would be parked, but the park budget is empty.
    ParkBudget,
    /// It is out of attempts, but its cause is hitting many messages.
    Incident,
    /// It would be parked, but its group's order matters more.
    Stalled,
    /// An earlier message of its group is waiting.
    Behind,
    /// It is a copy that came before its time.
    Early,
    /// A duplicate of it is being handled elsewhere.
    InProgress,
    /// The state store could not say whether its key is parked.
    Store,
    /// The invocation ran out of time.
    Deadline,
    /// Its call went wrong, and it could not be run alone to learn whose fault that was.
    Doubt,
}

impl HoldCause {
    /// Its spelling in logs, JSON and flags.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The handler succeeded.
    Handled,
    /// The handler had already succeeded for the same idempotency key.
    Duplicate,
    /// The policy discarded it, as the operator allows.
    Discarded,
    /// The dead-letter queue confirmed a copy.
    Parked {
        /// Why.
        reason: Reason,
        /// Its context, if there was no room to send it along.
        unsent_context: Option<Box<Context>>,
    },
    /// It will be delivered again.
    Waiting {
        /// None if this is the policy's own retry.
        hold: Option<HoldCause>,
        /// None leaves it to the queue's visibility timeout.
        delay: Option<Duration>,
        /// Whether the queue confirmed a fresh copy, which replaces it.
        copied: bool,
    },
    /// It should have been parked and could not be, so it stays.
    Stuck {
        /// Why it should have been parked.
        reason: Reason,
    },
}

impl Outcome {
    /// Whether this delivery may be deleted. Nothing else decides that.
    pub fn releases(&self) -> bool {
        match self {
            Self::Handled | Self::Duplicate | Self::Discarded | Self::Parked { .. } => true,
            Self::Waiting { copied, .. } => *copied,
            Self::Stuck { .. } => false,
        }
    }

    /// One word for logs and metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Handled => "handled",
            Self::Duplicate => "duplicate",
            Self::Discarded => "discarded",
            Self::Parked { .. } => "parked",
            Self::Waiting { hold: None, .. } => "retry",
            Self::Waiting { hold: Some(_), .. } => "held",
            Self::Stuck { .. } => "stuck",
        }
    }
}

/// A failure and the verdict on it.
#[derive(Clone, Debug)]
pub struct JudgedFailure {
    /// What went wrong.
    pub failure: Arc<Failure>,
    /// What the policy was told of the message's past.
    pub history: History,
    /// The version of the policy.
    pub policy: Arc<str>,
    /// The policy's verdict, or the engine's own if the policy gave none.
    pub verdict: Verdict,
    /// Why the policy gave none.
    pub fault: Option<String>,
}

/// The record of one delivery.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The message.
    pub message: Arc<Message>,
    /// What became of it.
    pub outcome: Outcome,
    /// Its last failure in this batch. A handled message has one if a quick retry saved it.
    pub judgement: Option<Box<JudgedFailure>>,
    /// What the queue or the store refused on the way.
    pub problem: Option<String>,
}
