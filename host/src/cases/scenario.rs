//! A made-up failure or dead letter, and how a file of cases spells one.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use backstop_engine::{
    Attribute, Case, Class, Content, Context, Delivery, Failure, History, InnerError, Message, Reason, Stage, Timestamp,
};
use serde::Deserialize;

use super::values::{Body, Parsed, Span};
use crate::sandbox::millis;

/// When every made-up dead letter is looked at, so that results do not depend on the day.
pub(super) const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

/// A made-up failure, on a made-up message.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// What went wrong.
    pub failure: Failure,
    /// What the producer sent.
    pub content: Content,
    /// The queue that it was sent to.
    pub queue: String,
    /// Its past.
    pub history: History,
    /// For a dead letter, what was recorded when it was parked.
    pub(super) class: Option<Class>,
    pub(super) rule: Option<String>,
    pub(super) reason: Option<Reason>,
}

impl Default for Scenario {
    /// A first failure that says nothing, of the body `{}` on the queue `test`.
    fn default() -> Self {
        Self {
            failure: Failure::default(),
            content: Content::new("{}"),
            queue: "test".into(),
            history: History::default(),
            class: None,
            rule: None,
            reason: None,
        }
    }
}

impl Scenario {
    /// What a consumer would show its policy.
    pub fn case(&self) -> Case {
        // A message cannot have been failing for longer than it has existed.
        let history = History { age_ms: self.history.age_ms.max(self.history.failing_for_ms), ..self.history };
        Case { failure: self.failure.clone().tidied().into(), message: self.message().into(), history }
    }

    pub(super) fn says_how_it_was_parked(&self) -> bool {
        self.class.is_some() || self.rule.is_some() || self.reason.is_some()
    }

    /// With no word of a failure or of its parking, it is one that the queue moved by itself.
    pub(super) fn dead_letter(&self) -> Message {
        let error = (self.failure != Failure::default()).then(|| self.failure.clone().tidied());
        let recorded = error.is_some() || self.says_how_it_was_parked() || self.history.redrives > 0;
        let message = self.message();
        let context = Context {
            id: message.id().into(),
            source: self.queue.clone(),
            at: NOW,
            reason: self.reason,
            class: self.class.unwrap_or_default(),
            rule: self.rule.clone().unwrap_or_default(),
            error,
            attempts: self.history.attempts,
            redrives: self.history.redrives,
            first_failure_at: Some(NOW - Duration::from_millis(self.history.failing_for_ms.into())),
            last_failure_at: Some(NOW),
            ..Context::default()
        };
        Message { context: recorded.then(|| context.into()), ..message }
    }

    fn message(&self) -> Message {
        let sent_at = NOW - Duration::from_millis(self.history.age_ms.into());
        let delivery = Delivery { id: "test".into(), content: self.content.clone(), sent_at, ..Delivery::default() };
        Message { delivery, queue: self.queue.as_str().into(), context: None }
    }
}

type Text = Option<Parsed<String>>;

/// One `[[case]]` or `[[dead-letter]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Entry<E> {
    name: Text,
    error_type: Text,
    message: Text,
    code: Text,
    status: Option<Parsed<u16>>,
    #[serde(default)]
    causes: Vec<CauseEntry>,
    stack: Text,
    stage: Option<Parsed<Stage>>,
    retry_after: Option<Parsed<Span>>,
    stated_class: Option<Parsed<Class>>,
    body: Option<Body>,
    #[serde(default)]
    attribute: BTreeMap<String, Parsed<String>>,
    queue: Text,
    group: Text,
    attempts: Option<Parsed<NonZeroU32>>,
    quick_retries: Option<Parsed<u32>>,
    can_retry_now: Option<Parsed<bool>>,
    age: Option<Parsed<Span>>,
    failing_for: Option<Parsed<Span>>,
    receives_left: Option<Parsed<u32>>,
    redrives: Option<Parsed<u32>>,
    class: Option<Parsed<Class>>,
    rule: Text,
    reason: Option<Parsed<Reason>>,
    expect: E,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct CauseEntry {
    error_type: Text,
    message: Text,
}

impl<E> Entry<E> {
    /// Its name, its inputs and its expectation.
    pub(super) fn split(self) -> (Option<String>, Scenario, E) {
        fn given<T>(value: Option<Parsed<T>>) -> Option<T> {
            value.map(|Parsed(value)| value)
        }
        let text = |value: Text| given(value).unwrap_or_default();
        let span = |value| given(value).map(|Span(span)| millis(span));
        let cause = |cause: CauseEntry| InnerError { error_type: text(cause.error_type), message: text(cause.message) };
        let plain = Scenario::default();
        let scenario = Scenario {
            failure: Failure {
                code: given(self.code),
                status: given(self.status),
                causes: self.causes.into_iter().map(cause).collect(),
                stage: given(self.stage).unwrap_or_default(),
                retry_after_ms: span(self.retry_after),
                stated_class: given(self.stated_class),
                stack: text(self.stack),
                ..Failure::new(text(self.error_type), text(self.message))
            },
            content: Content {
                attributes: self.attribute.into_iter().map(|(name, value)| (name, Attribute::text(value.0))).collect(),
                group: given(self.group),
                ..self.body.map_or(plain.content, |Body(body)| Content::new(body))
            },
            queue: given(self.queue).unwrap_or(plain.queue),
            history: History {
                attempts: given(self.attempts).map_or(plain.history.attempts, NonZeroU32::get),
                quick_retries: given(self.quick_retries).unwrap_or_default(),
                can_retry_now: given(self.can_retry_now).unwrap_or(plain.history.can_retry_now),
                age_ms: span(self.age).unwrap_or_default(),
                failing_for_ms: span(self.failing_for).unwrap_or_default(),
                receives_left: given(self.receives_left),
                redrives: given(self.redrives).unwrap_or_default(),
            },
            class: given(self.class),
            rule: given(self.rule),
            reason: given(self.reason),
        };
        (given(self.name), scenario, self.expect)
    }
}
