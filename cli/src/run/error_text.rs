//! Reads an error from what a handler said: JSON, a stack trace or plain text.

use std::collections::HashSet;

use backstop_driver::reported;
use backstop_engine::Failure;
use serde_json::Value;

const LAST_LINES: usize = 5;

/// The type and the message are empty if `said` does not give them. `body` is the message's.
pub(super) fn read(said: &str, body: &str) -> Failure {
    let text = without_echoes(said, body);
    let text = text.trim();
    let last_line = text.lines().next_back().unwrap_or_default();
    let as_json = [text, last_line].into_iter().find_map(|json| reported::from_json(&serde_json::from_str(json).ok()?));
    as_json.unwrap_or_else(|| {
        let read = reported::from_stack_trace(text).unwrap_or_else(|| plain_text(text));
        Failure { stack: if text == read.message { String::new() } else { text.to_owned() }, ..read }
    })
}

/// What the handler said, less what it only repeated from the body. A producer writes the body, so
/// it must not pass for the handler's own error and choose its class.
fn without_echoes(text: &str, body: &str) -> String {
    let body_json = serde_json::from_str::<Value>(body).ok();
    let is_copied_json = |text: &str| match (serde_json::from_str::<Value>(text), &body_json) {
        (Ok(said), Some(body)) => said.is_object() && holds(body, &said),
        _ => false,
    };
    if is_copied_json(text) {
        return String::new();
    }
    let body_lines: HashSet<_> = body.lines().map(str::trim).collect();
    let is_echo = |line: &str| line.contains(char::is_alphanumeric) && body_lines.contains(line.trim());
    // A JSON error of several lines may share some of them with the body.
    if text.trim() != body.trim() && serde_json::from_str::<Value>(text).is_ok_and(|said| said.is_object()) {
        return text.to_owned();
    }
    let mut lines: Vec<_> = text.lines().filter(|line| !is_echo(line)).collect();
    // Only a last line is read as JSON, and parsing every line would be slow.
    let is_debris = |line: &str| !line.contains(char::is_alphanumeric);
    while lines.last().is_some_and(|line| is_debris(line) || is_copied_json(line)) {
        lines.pop();
    }
    lines.join("\n")
}

/// Whether `part` is `whole` or lies within it, perhaps as JSON in a string, as SNS wraps a payload.
fn holds(whole: &Value, part: &Value) -> bool {
    whole == part
        || match whole {
            Value::Object(fields) => fields.values().any(|value| holds(value, part)),
            Value::Array(items) => items.iter().any(|item| holds(item, part)),
            Value::String(text) => serde_json::from_str(text).is_ok_and(|inner| holds(&inner, part)),
            _ => false,
        }
}

fn plain_text(text: &str) -> Failure {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let typed = lines.last().and_then(|line| reported::from_exception_line(line)).filter(|failure| {
        ["Error", "Exception"]
            .iter()
            .any(|ending| failure.error_type.strip_suffix(ending).is_some_and(|stem| !stem.is_empty()))
    });
    typed.unwrap_or_else(|| Failure::new("", lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")))
}
