//! Short ways to write a policy's answers.

use crate::{Action, Class, Info, RedriveAction, RedriveVerdict, Verdict};

impl Info {
    /// `rules` lists every rule name that the policy can answer with.
    pub fn new<'a>(name: &str, version: &str, rules: impl IntoIterator<Item = &'a str>) -> Self {
        Self { name: name.into(), version: version.into(), rules: rules.into_iter().map(Into::into).collect() }
    }
}

impl Verdict {
    /// A verdict that counts as a sign of an outage. For retries, see [`Retry`](crate::Retry).
    pub fn new(rule: &str, class: Class, action: Action) -> Self {
        Self { class, action, rule: rule.into(), sign_of_outage: true, attempt_limit: None }
    }

    /// The failure is permanent: move the message to the dead-letter queue.
    pub fn park(rule: &str) -> Self {
        Self::new(rule, Class::Permanent, Action::Park)
    }

    /// The failure is permanent: delete the message, or park it unless the operator allows discards.
    pub fn discard(rule: &str) -> Self {
        Self::new(rule, Class::Permanent, Action::Discard)
    }

    /// Keeps the failure from counting toward the breaker and the park budget.
    pub fn no_sign_of_outage(self) -> Self {
        Self { sign_of_outage: false, ..self }
    }
}

impl RedriveVerdict {
    /// Send the dead letter back unchanged.
    pub fn redrive(reason: impl Into<String>) -> Self {
        Self { action: RedriveAction::Redrive, reason: reason.into() }
    }

    /// Send it back with another body. [`Message::with_payload`](crate::Message::with_payload) keeps envelopes.
    pub fn repair(body: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { action: RedriveAction::Repair(body.into().into_bytes()), reason: reason.into() }
    }

    /// Leave it in the dead-letter queue.
    pub fn keep(reason: impl Into<String>) -> Self {
        Self { action: RedriveAction::Keep, reason: reason.into() }
    }

    /// Delete it, or keep it unless the operator allows discards.
    pub fn discard(reason: impl Into<String>) -> Self {
        Self { action: RedriveAction::Discard, reason: reason.into() }
    }
}
