//! Errors that handlers in other languages report as JSON.

use serde_json::Value;

use crate::{Cause, Failure};

impl Failure {
    /// Reads an error in Lambda's spelling (`errorType`, `errorMessage`, `stackTrace` or `trace`)
    /// or in the short one (`type`, `message`, `stack`), with any of `code`, `status`, `class`,
    /// `retryAfter` (in seconds) and a nested `cause`. None if it has neither a type nor a message.
    ///
    /// ```
    /// let json = serde_json::json!({"type": "Busy", "status": 503, "retryAfter": 1.5});
    /// let failure = backstop_engine::Failure::from_json(&json).unwrap();
    /// assert_eq!((failure.status, failure.retry_after_ms), (Some(503), Some(1500)));
    /// ```
    pub fn from_json(json: &Value) -> Option<Self> {
        let Cause { error_type, message } = cause(json)?;
        let chain = std::iter::successors(json.get("cause"), |outer| outer.get("cause"));
        let seconds = text(json, &["retryAfter", "retry_after"]).and_then(|seconds| seconds.parse::<f64>().ok());
        Some(Self {
            error_type,
            message,
            code: text(json, &["code"]),
            status: text(json, &["status", "statusCode"]).and_then(|status| status.parse().ok()),
            causes: chain.filter_map(cause).collect(),
            retry_after_ms: seconds.map(|seconds| (seconds * 1000.0) as u32),
            stated_class: text(json, &["class"]).and_then(|class| class.parse().ok()),
            stack: text(json, &["stackTrace", "trace", "stack"]).unwrap_or_default(),
            ..Self::default()
        })
    }
}

fn cause(json: &Value) -> Option<Cause> {
    let error_type = text(json, &["errorType", "type", "name"]);
    let message = text(json, &["errorMessage", "message", "error"]);
    (error_type.is_some() || message.is_some())
        .then(|| Cause { error_type: error_type.unwrap_or_default(), message: message.unwrap_or_default() })
}

/// The first of `keys` that holds text, a number or lines of text.
fn text(json: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| match json.get(key)? {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Array(lines) => {
            Some(lines.iter().filter_map(Value::as_str).map(str::trim_end).collect::<Vec<_>>().join("\n"))
        }
        _ => None,
    })
}
