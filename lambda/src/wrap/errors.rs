//! The errors of one call to a runtime.

use std::collections::HashMap;

use backstop_engine::Failure;

/// What went wrong in one call, as far as the runtime told.
#[derive(Debug, Default)]
pub(super) struct Errors {
    /// What the call as a whole threw.
    pub(super) thrown: Option<Failure>,
    /// The errors that a batch library caught, by message id.
    pub(super) by_record: HashMap<String, Failure>,
}

/// The failure in a runtime's error report.
pub(super) fn reported(report: &[u8]) -> Failure {
    let read = serde_json::from_slice(report).ok().as_ref().and_then(Failure::from_json);
    let mut failure = read.unwrap_or_else(|| Failure::new("Runtime.Unknown", String::from_utf8_lossy(report)));
    // Powertools for Python prints the record's own exception within its message.
    if failure.error_type == "BatchProcessingError"
        && let Some(mut inner) = Failure::from_stack_trace(&failure.message)
    {
        // The runtime would have named it without its module.
        inner.error_type = inner.error_type.rsplit('.').next().unwrap_or_default().into();
        inner.stack = failure.message.split_once("\n\n").map_or(&*failure.message, |(_, rest)| rest).trim().into();
        return inner;
    }
    // Node's runtime drops `code`, but Node's own errors have it in their stacks too.
    if failure.code.is_none() {
        failure.code = failure.stack.lines().next().and_then(|line| Failure::from_exception_line(line)?.code);
    }
    failure
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_report_of_any_shape_is_a_failure() {
        assert_eq!(reported(b"out of luck").message, "out of luck");
        let node = br#"{"errorType":"TypeError","errorMessage":"no","trace":["TypeError [ERR_INVALID_URL]: no"]}"#;
        assert_eq!(reported(node).code.as_deref(), Some("ERR_INVALID_URL"));
    }
}
