//! Turns the engine's types into those of `wit/policy.wit`, and a policy's replies back.

use std::time::Duration;

use backstop_engine::{
    Action, AttributeValue, Class, Context, Failure, History, Message, RedriveAction, RedriveVerdict, Stage, Timestamp,
    Verdict,
};
use backstop_rules::{Header, STOCK_PREFIX};

use super::limits::{MAX_NAME_BYTES, MAX_REASON_BYTES};
use crate::{Fault, Info};

mod generated {
    // Borrowed arguments are copied straight into the guest, with no allocation on our side.
    wasmtime::component::bindgen!({
        path: "wit",
        world: "configured-policy",
        ownership: Borrowing { duplicate_if_necessary: true },
    });
}
pub(super) use generated::exports::backstop::policy::types as wit;

/// A span as the contract's `millis`, which stops at 49 days.
pub fn millis(span: Duration) -> u32 {
    u32::try_from(span.as_millis()).unwrap_or(u32::MAX)
}

/// The full type comes first, and is kept from rules that it would mislead.
pub(super) fn causes(failure: &Failure, rules: Option<Header>) -> Vec<wit::Cause<'_>> {
    let hides_full_type = failure.full_type.is_some() && rules.is_some_and(|rules| rules.misreads_packages);
    let causes = failure.causes_for_policy().skip(hides_full_type.into());
    causes.map(|(error_type, message)| wit::Cause { error_type, message }).collect()
}

pub(super) fn failure<'a>(failure: &'a Failure, causes: &'a [wit::Cause<'a>]) -> wit::Failure<'a> {
    wit::Failure {
        error_type: &failure.error_type,
        message: &failure.message,
        code: failure.code.as_deref(),
        status: failure.status,
        causes,
        stage: match failure.stage {
            Stage::Decode => wit::Stage::Decode,
            Stage::Handle => wit::Stage::Handle,
            Stage::Crash => wit::Stage::Crash,
            Stage::Timeout => wit::Stage::Timeout,
            Stage::Store => wit::Stage::Store,
        },
        retry_after: failure.retry_after_ms,
        stated_class: failure.stated_class.map(class),
    }
}

pub(super) fn attributes(message: &Message) -> Vec<wit::Attribute<'_>> {
    let attributes = message.content().attributes.iter().map(|(name, attribute)| wit::Attribute {
        name,
        data_type: &attribute.data_type,
        value: match &attribute.value {
            AttributeValue::Text(text) => wit::AttributeValue::Text(text),
            AttributeValue::Binary(bytes) => wit::AttributeValue::Binary(bytes),
            AttributeValue::Null => wit::AttributeValue::Binary(&[]),
        },
    });
    attributes.collect()
}

pub(super) fn message<'a>(
    message: &'a Message,
    source: &'a str,
    attributes: &'a [wit::Attribute<'a>],
) -> wit::Message<'a> {
    let group = message.content().group.as_deref();
    wit::Message { id: message.id(), source, body: message.content().body.as_bytes(), attributes, group }
}

/// The failure's stack, as the entry of `extras` that holds it.
pub(super) fn stack(failure: &Failure) -> Option<(&str, &str)> {
    (!failure.stack.is_empty()).then_some(("stack", &failure.stack))
}

/// What the contract's own fields cannot say of a message. A message from SQS has none of these.
pub(super) fn facts(message: &Message) -> Vec<(&'static str, String)> {
    let content = message.content();
    let mut facts = Vec::new();
    facts.extend(content.key.as_ref().map(|key| ("key", key.to_string())));
    facts.extend(content.body.is_null().then(|| ("null-body", "true".into())));
    let nulls = content.attributes.iter().filter(|(_, attribute)| attribute.value == AttributeValue::Null);
    facts.extend(nulls.map(|(name, _)| ("null-attribute", name.clone())));
    if let Some(position) = message.first_position() {
        facts.extend([("partition", position.partition.to_string()), ("offset", position.offset.to_string())]);
    }
    facts
}

pub(super) fn extras<'a>(stack: Option<(&'a str, &'a str)>, facts: &'a [(&str, String)]) -> Vec<(&'a str, &'a str)> {
    stack.into_iter().chain(facts.iter().map(|(name, value)| (*name, value.as_str()))).collect()
}

pub(super) fn history<'a>(history: &History, extras: Option<&'a [(&'a str, &'a str)]>) -> wit::History<'a> {
    wit::History {
        attempts: history.attempts,
        quick_retries: history.quick_retries,
        can_retry_now: history.can_retry_now,
        age: history.age_ms,
        failing_for: history.failing_for_ms,
        receives_left: history.receives_left,
        redrives: history.redrives,
        extras,
    }
}

pub(super) fn context<'a>(context: &'a Context, causes: &'a [wit::Cause<'a>]) -> wit::Context<'a> {
    wit::Context {
        failure: context.error.as_ref().map(|error| failure(error, causes)),
        class: class(context.class),
        rule: &context.rule,
        reason: context.reason.map_or("", |reason| reason.as_str()),
        attempts: context.attempts,
        first_failure_at: context.first_failure_at.map(Timestamp::as_millis),
        last_failure_at: context.last_failure_at.map(Timestamp::as_millis),
        consumer_version: &context.consumer,
        policy_version: &context.policy,
    }
}

fn class(class: Class) -> wit::Class {
    match class {
        Class::Transient => wit::Class::Transient,
        Class::Throttled => wit::Class::Throttled,
        Class::Permanent => wit::Class::Permanent,
        Class::Unknown => wit::Class::Unknown,
    }
}

/// `rules` is None for a code policy, whose verdicts are its author's whatever it calls them.
pub(super) fn verdict(verdict: wit::Verdict, rules: Option<Header>) -> Result<Verdict, Fault> {
    let has_stock_limits = rules.is_some_and(|rules| match verdict.class {
        wit::Class::Transient => !rules.own_defaults.transient,
        wit::Class::Throttled => !rules.own_defaults.throttled,
        wit::Class::Unknown => !rules.own_defaults.unknown,
        wit::Class::Permanent => true,
    });
    Ok(Verdict {
        class: match verdict.class {
            wit::Class::Transient => Class::Transient,
            wit::Class::Throttled => Class::Throttled,
            wit::Class::Permanent => Class::Permanent,
            wit::Class::Unknown => Class::Unknown,
        },
        action: match verdict.action {
            wit::Action::RetryNow => Action::RetryNow,
            wit::Action::RetryAfter(millis) => Action::RetryAfter(Duration::from_millis(millis.into())),
            wit::Action::Park => Action::Park,
            wit::Action::Discard => Action::Discard,
        },
        from_stock: has_stock_limits && verdict.rule.starts_with(STOCK_PREFIX),
        rule: within("rule name", verdict.rule, MAX_NAME_BYTES)?,
        sign_of_outage: verdict.sign_of_outage,
        attempt_limit: verdict.attempt_limit,
    })
}

pub(super) fn redrive_verdict(verdict: wit::RedriveVerdict) -> Result<RedriveVerdict, Fault> {
    Ok(RedriveVerdict {
        action: match verdict.action {
            wit::RedriveAction::Redrive => RedriveAction::Redrive,
            wit::RedriveAction::Repair(body) => RedriveAction::Repair(
                String::from_utf8(body).map_err(|_| Fault::BadReply("the repaired body is not UTF-8".into()))?,
            ),
            wit::RedriveAction::Keep => RedriveAction::Keep,
            wit::RedriveAction::Discard => RedriveAction::Discard,
        },
        reason: within("reason", verdict.reason, MAX_REASON_BYTES)?,
    })
}

pub(super) fn info(info: wit::Info) -> Result<Info, Fault> {
    Ok(Info {
        name: within("name", info.name, MAX_NAME_BYTES)?,
        version: within("version", info.version, MAX_NAME_BYTES)?,
        rules: info.rules,
    })
}

fn within(what: &str, text: String, max: usize) -> Result<String, Fault> {
    if text.len() > max {
        return Err(Fault::BadReply(format!("the {what} has {} bytes and the limit is {max}", text.len())));
    }
    Ok(text)
}
