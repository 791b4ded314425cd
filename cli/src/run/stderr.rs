//! Reads why a command failed from its exit status and standard error.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::LazyLock;

use backstop_engine::{Cause, Class, Failure, Stage};
use regex_lite::Regex;

/// From sysexits.h.
const EX_DATAERR: i32 = 65;
const EX_TEMPFAIL: i32 = 75;
const LAST_LINES: usize = 5;
const PYTHON_HEADING: &str = "Traceback (most recent call last):";

/// The line that names an exception: `Type: text`, as Python, Node and Java print it.
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"^(?:Exception in thread "[^"]*" |Caused by: | *\[cause\]: )?([A-Za-z_][\w.$]*)(?: \[(\w+)\])?(?:: (.*))?$"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) fn failure(status: ExitStatus, stderr: &str) -> Failure {
    let text = stderr.trim();
    let last_line = text.lines().next_back().unwrap_or_default();
    let reported = [text, last_line].into_iter().find_map(|json| Failure::from_json(&serde_json::from_str(json).ok()?));
    let mut failure = reported.unwrap_or_else(|| {
        let read = python_traceback(text).or_else(|| stack_trace(text)).unwrap_or_else(|| plain_text(status, text));
        Failure { stack: if text == read.message { String::new() } else { text.to_owned() }, ..read }
    });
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

fn exception(line: &str) -> Option<(Cause, Option<String>)> {
    let parts = EXCEPTION.captures(line)?;
    let part = |place| parts.get(place).map(|part| part.as_str().to_owned());
    Some((Cause { error_type: part(1)?, message: part(3).unwrap_or_default() }, part(2)))
}

/// From the outermost exception and its causes.
fn chain(mut exceptions: impl Iterator<Item = (Cause, Option<String>)>) -> Option<Failure> {
    let (Cause { error_type, message }, code) = exceptions.next()?;
    Some(Failure { code, causes: exceptions.map(|(cause, _)| cause).collect(), ..Failure::new(error_type, message) })
}

/// Python prints causes first, and each exception after its indented frames.
fn python_traceback(text: &str) -> Option<Failure> {
    let tracebacks: Vec<_> = text.split(PYTHON_HEADING).skip(1).collect();
    chain(
        tracebacks.into_iter().rev().filter_map(|traceback| {
            exception(traceback.lines().find(|line| !line.is_empty() && !line.starts_with(' '))?)
        }),
    )
}

/// Node and Java print the outermost exception first, and each before its `at` frames.
fn stack_trace(text: &str) -> Option<Failure> {
    let is_frame = |line: &str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    let headings = text.lines().zip(text.lines().skip(1)).filter(|(_, next)| is_frame(next));
    let mut failure = chain(headings.filter_map(|(line, _)| exception(line)))?;
    let node_code =
        || text.lines().find_map(|line| Some(line.trim().strip_prefix("code: '")?.split_once('\'')?.0.to_owned()));
    failure.code = failure.code.or_else(node_code);
    Some(failure)
}

fn plain_text(status: ExitStatus, text: &str) -> Failure {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let typed = lines.last().and_then(|line| exception(line)).filter(|(cause, _)| {
        ["Error", "Exception"]
            .iter()
            .any(|ending| cause.error_type.strip_suffix(ending).is_some_and(|stem| !stem.is_empty()))
    });
    chain(typed.into_iter()).unwrap_or_else(|| match lines.len() {
        0 => Failure::new("", format!("the command ended with {status} and said nothing")),
        count => Failure::new("", lines[count.saturating_sub(LAST_LINES)..].join("\n")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(code: i32, stderr: &str) -> Failure {
        failure(ExitStatus::from_raw(code << 8), stderr)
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
        assert_eq!(failure.causes, [Cause { error_type: "KeyError".into(), message: "'id'".into() }]);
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
    fn text_silence_and_signals_are_told_apart() {
        assert_eq!(named(&read(7, "curl: (7) Connection refused\n")), ("ExitStatus", "curl: (7) Connection refused"));
        assert_eq!(named(&read(1, "LedgerError: closed")), ("LedgerError", "closed"));
        assert!(read(4, "").message.contains("exit status: 4"));
        assert_eq!(read(EX_TEMPFAIL, "").stated_class, Some(Class::Transient));
        assert_eq!(failure(ExitStatus::from_raw(9), "").stage, Stage::Crash);
    }
}
