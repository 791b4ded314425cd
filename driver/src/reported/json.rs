//! Errors that handlers in other languages report as JSON.

use serde_json::Value;

use backstop_engine::{Failure, InnerError};

/// Reads an error in Lambda's spelling (`errorType`, `errorMessage`, `stackTrace` or `trace`)
/// or in the short one (`type`, `message`, `stack`), with any of `fullType`, `code`, `status`, `class`,
/// `retryAfter` (in seconds), a nested `cause`, and a group's `errors` or `causes`.
/// None if it has neither a type nor a message.
///
/// A code, status or wait that it lacks is taken from beneath it.
///
/// ```
/// let json = serde_json::json!({"type": "NotShipped", "cause": {"type": "Busy", "status": 503, "retryAfter": 1.5}});
/// let failure = backstop_driver::reported::from_json(&json).unwrap();
/// assert_eq!((failure.status, failure.retry_after_ms), (Some(503), Some(1500)));
/// ```
pub fn from_json(json: &Value) -> Option<Failure> {
    let InnerError { error_type, mut message } = named(json)?;
    let members: Vec<_> = members(json).iter().filter_map(from_json).collect();
    // .NET repeats a group's first member as its cause.
    let cause = from_json(&json["cause"]).filter(|cause| members.first() != Some(cause));
    if message.is_empty() {
        message = members.iter().map(|member| member.message.as_str()).collect::<Vec<_>>().join("; ");
    }
    let beneath = || members.iter().chain(&cause);
    let seconds = text(json, &["retryAfter", "retry_after"]).and_then(|seconds| seconds.parse::<f64>().ok());
    let status = text(json, &["status", "statusCode"]).and_then(|status| status.parse().ok());
    Some(Failure {
        full_type: text(json, &["fullType"]).filter(|full_type| *full_type != error_type),
        code: text(json, &["code"]).or_else(|| agreed(beneath().map(|error| error.code.clone()))),
        status: status.or_else(|| agreed(beneath().map(|error| error.status))),
        retry_after_ms: seconds
            .map(|seconds| (seconds * 1000.0) as u32)
            .or_else(|| beneath().filter_map(|error| error.retry_after_ms).max()),
        stated_class: text(json, &["class"]).and_then(|class| class.parse().ok()),
        stack: text(json, &["stackTrace", "trace", "stack"]).unwrap_or_default(),
        causes: members.into_iter().chain(cause).flat_map(into_causes).collect(),
        ..Failure::new(error_type, message)
    })
}

/// The failure itself, and then its own causes.
fn into_causes(failure: Failure) -> impl Iterator<Item = InnerError> {
    std::iter::once(InnerError { error_type: failure.error_type, message: failure.message }).chain(failure.causes)
}

fn named(json: &Value) -> Option<InnerError> {
    let error_type = text(json, &["errorType", "type", "name"]);
    let message = text(json, &["errorMessage", "message", "error"]);
    (error_type.is_some() || message.is_some())
        .then(|| InnerError { error_type: error_type.unwrap_or_default(), message: message.unwrap_or_default() })
}

fn members(json: &Value) -> &[Value] {
    ["errors", "causes"].iter().find_map(|key| json[key].as_array()).map_or(&[], Vec::as_slice)
}

/// The value that all of them have. One member's 400 must not speak for another's timeout.
fn agreed<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)?
}

/// The first of `keys` that holds text, a number or lines of text.
fn text(json: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| match json.get(key)? {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Array(lines) => Some(lines.iter().filter_map(line).collect::<Vec<_>>().join("\n")),
        _ => None,
    })
}

/// A line of text, or a frame as Go's client gives it.
fn line(json: &Value) -> Option<String> {
    match json.as_str() {
        Some(text) => Some(text.trim_end().into()),
        None => Some(format!("{} ({}:{})", json["label"].as_str()?, json["path"].as_str()?, json["line"])),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_group_takes_only_what_its_members_agree_on() {
        let group = from_json(&json!({"type": "AggregateError", "message": "", "errors": [
            {"message": "first", "code": "Busy", "status": 400, "retryAfter": 1},
            {"message": "second", "code": "Busy", "retryAfter": 9},
        ]}));
        let Failure { message, code, status, retry_after_ms, .. } = group.unwrap();
        assert_eq!((&*message, code.as_deref()), ("first; second", Some("Busy")));
        assert_eq!((status, retry_after_ms), (None, Some(9000)));
    }
}
