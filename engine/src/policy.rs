//! The engine's side of `wit/policy.wit`, and the seam through which a driver reaches a policy.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Class, Failure, Message};

/// What has happened to a message since it was sent or last redriven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Which attempt just failed, from 1, going by the receive count.
    pub attempts: u32,
    /// Quick retries already made within this attempt.
    pub quick_retries: u32,
    /// Whether [`Action::RetryNow`] would be carried out.
    pub can_retry_now: bool,
    /// Time since it was sent.
    pub age_ms: u32,
    /// Time since it was first received.
    pub failing_for_ms: u32,
    /// Receives before the queue itself would dead-letter it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receives_left: Option<u32>,
    /// How often it has come back from the dead-letter queue.
    pub redrives: u32,
}

impl Default for History {
    /// A first failure.
    fn default() -> Self {
        Self {
            attempts: 1,
            quick_retries: 0,
            can_retry_now: true,
            age_ms: 0,
            failing_for_ms: 0,
            receives_left: None,
            redrives: 0,
        }
    }
}

/// Everything that `classify` sees.
#[derive(Clone, Debug)]
pub struct Case {
    /// What went wrong, already [tidied](Failure::tidied).
    pub failure: Arc<Failure>,
    /// The message.
    pub message: Arc<Message>,
    /// Its past.
    pub history: History,
}

/// What a policy wants done with a failed message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Call the handler again within this invocation.
    RetryNow,
    /// Deliver it again after about this long.
    RetryAfter(Duration),
    /// Move it to the dead-letter queue.
    Park,
    /// Delete it, if the operator allows that.
    Discard,
}

impl Action {
    /// The wait that follows this attempt, before jitter. A quick retry that cannot be made backs off instead.
    pub fn wait(self, attempts: u32) -> Duration {
        match self {
            Self::RetryNow => crate::wait::backoff(Duration::from_secs(2), attempts),
            Self::RetryAfter(delay) => delay,
            Self::Park | Self::Discard => Duration::ZERO,
        }
    }
}

/// A policy's answer to a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// Whether trying again can help.
    pub class: Class,
    /// What to do.
    pub action: Action,
    /// The rule that decided.
    pub rule: String,
    /// Whether the failure counts toward the breaker and the park budget.
    pub sign_of_outage: bool,
    /// How many attempts the rule allows. A FIFO message with too few receives for them waits longer.
    pub attempt_limit: Option<u32>,
    /// Whether both the rule and its limits are the stock ones.
    pub from_stock: bool,
}

impl Verdict {
    /// Whether no choice of the user's lies behind it.
    pub(crate) fn is_stock(&self) -> bool {
        self.from_stock
    }
}

/// The outcome of asking a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyAnswer {
    /// The version that was asked, such as `stock@0.1.0#3fa2c1d09b7e`.
    pub policy: Arc<str>,
    /// Its answer, or why there is none. With none, the engine retries.
    pub verdict: Result<Verdict, String>,
}

/// What a redrive filter wants done with a dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RedriveAction {
    /// Send it back unchanged.
    Redrive,
    /// Send it back with this body.
    Repair(String),
    /// Leave it.
    Keep,
    /// Delete it, if the operator allows that.
    Discard,
}

/// A policy's answer to a dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedriveVerdict {
    /// What to do.
    pub action: RedriveAction,
    /// Why.
    pub reason: String,
}

/// Changes to the policy in force, counted for metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PolicyNews {
    /// New versions put in force.
    pub swaps: u32,
    /// Candidates refused or not fetched.
    pub failed_loads: u32,
    /// Verdicts on which the shadow policy differed.
    pub shadow_disagreements: u32,
}

/// Supplies the policy in force.
pub trait Policies: Send + Sync {
    /// Called at the start of every batch, healthy or not, inside a tokio runtime.
    /// It may start background work but must return at once.
    fn for_batch(&self) -> Box<dyn Classifier>;

    /// What has changed since the last call.
    fn take_news(&self) -> PolicyNews {
        PolicyNews::default()
    }
}

/// One version of a policy, for the length of one batch.
#[async_trait]
pub trait Classifier: Send {
    /// Asks the policy. This must not block its thread for long, and may be dropped half done.
    async fn classify(&mut self, case: &Case) -> PolicyAnswer;
}

/// A function serves as a policy, which suits tests of the engine itself.
impl<F: Fn(&Case) -> Result<Verdict, String> + Clone + Send + Sync + 'static> Policies for F {
    fn for_batch(&self) -> Box<dyn Classifier> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl<F: Fn(&Case) -> Result<Verdict, String> + Send> Classifier for F {
    async fn classify(&mut self, case: &Case) -> PolicyAnswer {
        PolicyAnswer { policy: "function".into(), verdict: self(case) }
    }
}
