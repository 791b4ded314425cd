//! Reads why a command failed from its exit status and standard error.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use backstop_engine::{Class, Failure, Stage};

use super::error_text;

/// From sysexits.h.
const EX_DATAERR: i32 = 65;
const EX_TEMPFAIL: i32 = 75;

pub(super) fn failure(status: ExitStatus, stderr: &str, body: &str) -> Failure {
    let mut failure = error_text::read(stderr, body);
    if failure == Failure::default() {
        failure.message = format!("the command ended with {status} and said nothing");
    }
    if failure.error_type.is_empty() {
        failure.error_type = "ExitStatus".into();
    }
    match status.code() {
        Some(EX_DATAERR) => _ = failure.stated_class.get_or_insert(Class::Permanent),
        Some(EX_TEMPFAIL) => _ = failure.stated_class.get_or_insert(Class::Transient),
        _ if status.signal().is_some() => failure.stage = Stage::Crash,
        _ => {}
    }
    failure
}

#[cfg(test)]
mod tests {
    use backstop_engine::InnerError;
    use serde_json::Value;

    use super::*;

    fn read(code: i32, stderr: &str) -> Failure {
        failure(ExitStatus::from_raw(code << 8), stderr, "{}")
    }

    fn named(failure: &Failure) -> (&str, &str) {
        (&failure.error_type, &failure.message)
    }

    #[test]
    fn a_python_traceback_gives_its_last_exception_and_not_its_source_lines() {
        let stderr = "Traceback (most recent call last):\n  File \"a.py\", line 1\n    get(timeout=5)\nKeyError: 'id'\n\n\
            During handling of the above exception, another exception occurred:\n\n\
            Traceback (most recent call last):\n  File \"a.py\", line 3\nledger.Closed: for the night\n";
        let failure = read(1, stderr);
        assert_eq!(named(&failure), ("ledger.Closed", "for the night"));
        assert_eq!(failure.causes, [InnerError { error_type: "KeyError".into(), message: "'id'".into() }]);
        assert!(failure.stack.contains("get(timeout=5)"));
    }

    #[test]
    fn node_and_java_give_their_first_exception() {
        let node = "/a.js:1\nthrow e\n^\n\nTypeError: fetch failed\n    at main (/a.js:1:7) {\n  \
            [cause]: Error: connect refused\n      at net (node:net:1:1) {\n    code: 'ECONNREFUSED'\n  }\n}\n\nNode.js v22";
        let failure = read(1, node);
        assert_eq!((named(&failure), failure.code.as_deref()), (("TypeError", "fetch failed"), Some("ECONNREFUSED")));

        let java = "Exception in thread \"main\" a.Wrapped: no\n\tat A.main(A.java:1)\nCaused by: java.net.SocketException: reset\n\tat B.b(B.java:2)";
        assert_eq!(read(1, java).causes[0].error_type, "java.net.SocketException");
    }

    #[test]
    fn a_json_error_may_follow_other_output() {
        let failure = read(1, "starting\n{\"type\":\"Busy\",\"status\":429,\"retryAfter\":2}\r\n");
        assert_eq!(
            (failure.error_type.as_str(), failure.status, failure.retry_after_ms),
            ("Busy", Some(429), Some(2000))
        );
    }

    #[test]
    fn an_echo_of_the_body_is_not_the_commands_error() {
        let order = r#"{"type": "Order", "message": "for Ada", "class": "permanent"}"#;
        let indented = format!("{:#}", serde_json::from_str::<Value>(order).unwrap());
        let in_sns = serde_json::json!({ "Message": order }).to_string();
        let after_a_line = format!("got\n{}\n", order.replace(": ", ":"));
        let echoes =
            [(order, order), (&indented, order), (&indented, &indented), (order, &in_sns), (&after_a_line, order)];
        for (stderr, body) in echoes.into_iter().chain([("for Ada\r\nof Leeds\r\n", "for Ada\nof Leeds")]) {
            let failure = failure(ExitStatus::from_raw(EX_TEMPFAIL << 8), stderr, body);
            assert_eq!(
                (&*failure.error_type, failure.stated_class),
                ("ExitStatus", Some(Class::Transient)),
                "{stderr}"
            );
            assert!(!format!("{failure:?}").contains("Ada"), "{failure:?}");
        }
        let own_error_first = failure(ExitStatus::from_raw(1 << 8), &format!("{{\"type\":\"Busy\"}}\n{order}"), order);
        assert_eq!(own_error_first.error_type, "Busy");
    }

    #[test]
    fn text_silence_and_signals_are_told_apart() {
        assert_eq!(named(&read(7, "curl: (7) Connection refused\n")), ("ExitStatus", "curl: (7) Connection refused"));
        assert_eq!(named(&read(1, "LedgerError: closed")), ("LedgerError", "closed"));
        assert!(read(4, "").message.contains("exit status: 4"));
        assert_eq!(read(EX_TEMPFAIL, "").stated_class, Some(Class::Transient));
        assert_eq!(failure(ExitStatus::from_raw(9), "", "{}").stage, Stage::Crash);
    }
}
