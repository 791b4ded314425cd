//! The errors of one call to a runtime, from the runtime's own report and from the hook's notes.

use std::collections::HashMap;

use backstop_driver::reported;
use backstop_engine::{Failure, InnerError, Stage};
use serde_json::Value;

use super::hook::Notes;

/// What went wrong in one call, as far as the runtime told.
#[derive(Debug, Default)]
pub(super) struct Errors {
    /// What the call as a whole threw.
    pub(super) thrown: Option<Failure>,
    /// The errors that a batch library caught, by message id.
    pub(super) by_record: HashMap<String, Failure>,
}

impl Errors {
    /// `report` is the error that the runtime posted, if it posted one.
    pub(super) fn new(report: Option<&[u8]>, notes: Notes) -> Self {
        let thrown = report.map(|report| match (notes.thrown, notes.stray) {
            (Some(thrown), _) => thrown,
            (None, Some(stray)) => crash(reported(report), stray),
            (None, None) => reported(report),
        });
        Self { thrown, by_record: notes.by_record }
    }
}

/// A crash that the runtime calls `outer`, of which `stray` is the cause.
pub(super) fn crash(outer: Failure, mut stray: Failure) -> Failure {
    if outer.error_type != stray.error_type {
        let error_type = stray.full_type.take().unwrap_or(stray.error_type);
        stray.causes.insert(0, InnerError { error_type, message: stray.message });
        (stray.error_type, stray.message) = (outer.error_type, outer.message);
    }
    stray.at(Stage::Crash)
}

/// The failure in a runtime's error report, with what its client's own way of spelling gives away.
pub(super) fn reported(report: &[u8]) -> Failure {
    let json: Value = serde_json::from_slice(report).unwrap_or_default();
    let Some(mut failure) = reported::from_json(&json) else {
        return Failure::new("Runtime.Unknown", String::from_utf8_lossy(report));
    };
    if let Some(inner) = within_powertools_error(&failure) {
        return inner;
    }
    if let Some(class) = ruby_class(&failure.error_type).map(str::to_owned) {
        failure.full_type = Some(std::mem::replace(&mut failure.error_type, class));
    }
    // Node's client drops `code`, but Node's own errors have it in their stacks too.
    if failure.code.is_none() {
        failure.code = failure.stack.lines().next().and_then(|line| reported::from_exception_line(line)?.code);
    }
    if failure.causes.is_empty() {
        failure.causes = java_causes(&failure.message);
    }
    // Go's client gives frames, as objects, only for a panic.
    if json["stackTrace"][0].is_object() || failure.error_type == "Runtime.UnhandledPromiseRejection" {
        failure.stage = Stage::Crash;
    }
    failure
}

/// Powertools for Python prints the record's own exception within its message.
fn within_powertools_error(outer: &Failure) -> Option<Failure> {
    let (_, tracebacks) = outer.message.split_once("\n\n").filter(|_| outer.error_type == "BatchProcessingError")?;
    let mut inner = reported::from_stack_trace(tracebacks)?;
    // The client would have named it without its module.
    if let Some(name) = inner.error_type.rsplit_once('.').map(|(_, name)| name.to_owned()) {
        inner.full_type = Some(std::mem::replace(&mut inner.error_type, name));
    }
    inner.stack = tracebacks.trim().into();
    Some(inner)
}

/// Ruby's client writes `Function<Ledger::Closed>`.
fn ruby_class(error_type: &str) -> Option<&str> {
    error_type.strip_prefix("Function<")?.strip_suffix('>')
}

/// Java's open-source client leaves causes out. But an exception that only wraps another takes
/// that one's class and text for its own text, as in `java.sql.SQLException: no route`.
fn java_causes(message: &str) -> Vec<InnerError> {
    const MAX_DEPTH: usize = 8;
    let wrapped = |text: &str| {
        let (class, message) = text.split_once(": ").unwrap_or((text, ""));
        let is_class = class.contains('.')
            && (class.ends_with("Exception") || class.ends_with("Error"))
            && class.chars().all(|sign| sign.is_alphanumeric() || "._$".contains(sign));
        is_class.then(|| InnerError { error_type: class.into(), message: message.into() })
    };
    std::iter::successors(wrapped(message), |cause| wrapped(&cause.message)).take(MAX_DEPTH).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(report: Value) -> Failure {
        reported(report.to_string().as_bytes())
    }

    fn causes(failure: &Failure) -> Vec<(&str, &str)> {
        failure.causes.iter().map(|cause| (&*cause.error_type, &*cause.message)).collect()
    }

    #[test]
    fn an_error_report_of_any_shape_is_a_failure() {
        assert_eq!(reported(b"out of luck").message, "out of luck");
        assert_eq!(reported(b"[]").error_type, "Runtime.Unknown");
    }

    #[test]
    fn node_gives_a_code_in_its_stack_and_a_stray_rejection_is_a_crash() {
        let url = json!({"errorType": "TypeError", "errorMessage": "no", "trace": ["TypeError [ERR_INVALID_URL]: no"]});
        assert_eq!(read(url).code.as_deref(), Some("ERR_INVALID_URL"));
        let empty =
            json!({"errorType": "AggregateError", "errorMessage": "", "trace": ["AggregateError [ECONNREFUSED]: "]});
        assert_eq!(read(empty).code.as_deref(), Some("ECONNREFUSED"));
        let stray = json!({"errorType": "Runtime.UnhandledPromiseRejection", "errorMessage": "ValidationError: no"});
        assert_eq!(read(stray).stage, Stage::Crash);
    }

    #[test]
    fn powertools_for_python_gives_every_line_of_the_records_error() {
        let message = "All records failed processing.\n\nTraceback (most recent call last):\n  File \"a.py\", line 1\n\
            pydantic.ValidationError: 1 validation error for Order\nsku\n  Field required\n";
        let failure = read(json!({"errorType": "BatchProcessingError", "errorMessage": message}));
        assert_eq!(failure.error_type, "ValidationError");
        assert_eq!(failure.full_type.as_deref(), Some("pydantic.ValidationError"));
        assert_eq!(failure.message, "1 validation error for Order\nsku\n  Field required");
    }

    #[test]
    fn ruby_gives_its_class_in_angle_brackets() {
        let frames = ["/var/task/app.rb:4:in 'handler'"];
        let failure =
            read(json!({"errorType": "Function<Ledger::Closed>", "errorMessage": "no", "stackTrace": frames}));
        assert_eq!((&*failure.error_type, &*failure.stack), ("Ledger::Closed", frames[0]));
    }

    #[test]
    fn java_gives_causes_nested_or_in_its_text() {
        let text = "java.util.concurrent.ExecutionException: java.sql.SQLException: db.internal: no route";
        let mut report = json!({"errorType": "java.lang.RuntimeException", "errorMessage": text, "stackTrace": null});
        assert_eq!(causes(&read(report.clone()))[1..], [("java.sql.SQLException", "db.internal: no route")]);
        report["cause"] = json!({"errorType": "shop.Ledger$Closed", "errorMessage": "for the night"});
        assert_eq!(causes(&read(report)), [("shop.Ledger$Closed", "for the night")]);
    }

    #[test]
    fn dotnet_gives_the_first_member_of_a_group_twice() {
        let socket = json!({"errorType": "SocketException", "errorMessage": "refused"});
        let http = json!({"errorType": "HttpRequestException", "errorMessage": "failed", "cause": socket});
        let late = json!({"errorType": "TimeoutException", "errorMessage": "late"});
        let group =
            json!({"errorType": "AggregateException", "errorMessage": "", "cause": http, "causes": [http, late]});
        assert_eq!(
            causes(&read(group)),
            [("HttpRequestException", "failed"), ("SocketException", "refused"), ("TimeoutException", "late")]
        );
    }

    #[test]
    fn go_gives_frames_only_for_a_panic() {
        let mut report = json!({"errorType": "boundsError", "errorMessage": "index out of range"});
        assert_eq!(read(report.clone()).stage, Stage::Handle);
        report["stackTrace"] = json!([{"path": "shop/main.go", "line": 12, "label": "handle"}]);
        let panic = read(report);
        assert_eq!((panic.stage, &*panic.stack), (Stage::Crash, "handle (shop/main.go:12)"));
    }
}
