use backstop_policy::Action;
use backstop_policy::testing::Case;

use crate::{error, matches, rules, verdict};

#[test]
fn statuses_are_read_from_text() {
    for text in [
        "Request failed with status code 503",
        "503 Server Error: x for url: http://a/",
        "HTTP/1.1 503",
        "HTTP Error 503: x",
        "(Service: S3, Status Code: 503, Request ID: A)",
        r#"{"statusCode": 503}"#,
        "Server error '503 Service Unavailable' for url",
        "An error occurred (503) when calling",
        "expected 200, got 503",
        "status: Some(503)",
    ] {
        assert!(matches("status = 503", &error(text)), "{text}");
    }
}

#[test]
fn other_numbers_are_not_statuses() {
    for text in [
        "order 503 failed",
        "order o-503",
        "failed after 503 ms",
        "got 503 items",
        "port 5030",
        "at position 503",
        "total is 503.20",
        "bad quantity: '503'",
        "GET https://a/status/503",
        "must be under 100, got 503",
        "Key (id)=(503) exists",
    ] {
        assert!(!matches("status = '5xx'", &error(text)), "{text}");
    }
    assert!(!matches("status = 503", &error("HTTP 503").status(400)), "a stated status is the only one");
}

#[test]
fn codes_are_read_from_text() {
    for (code, text) in [
        ("Throttling", "An error occurred (Throttling) when calling the Send operation"),
        ("SlowDown", "(Service: Amazon S3; Error Code: SlowDown; Proxy: null)"),
        ("ECONNRESET", "read ECONNRESET"),
        ("ECONNRESET", "[Errno 104] x"),
        ("ECONNREFUSED", "x (os error 111)"),
        ("40P01", "x (SQLSTATE 40P01)"),
        ("40001", "code: SqlState(E40001)"),
        ("23505", r#"PgDatabaseError { code: "23505" }"#),
        ("1213", "(1213, 'x')"),
        ("ORA-00060", "ORA-00060: x"),
        ("UNAVAILABLE", "14 UNAVAILABLE: x"),
        ("UNAVAILABLE", "rpc error: code = Unavailable desc = x"),
        ("card_declined", "{'code': 'card_declined'}"),
    ] {
        assert!(matches(&format!("code = '{code}'"), &error(text)), "{text}");
        assert!(matches(&format!("code = '{code}'"), &error("").code("Outer").cause("", text)), "cause: {text}");
    }
    for text in ["order 40001 failed", "no product 'ECONNRESET'", "Unavailable items"] {
        assert!(!matches("code = ['40001', 'ECONNRESET', 'UNAVAILABLE']", &error(text)), "{text}");
    }
}

#[test]
fn phrases_pass_over_the_users_data() {
    for text in ["TIMED_OUT", "it timed-out", "can't go on: request TimedOut", r#"Os { message: "timed out" }"#] {
        assert!(matches("error-phrase = 'timed out'", &error(text)), "{text}");
    }
    for text in ["bad note 'timed out'", r#"{"note": "timed out"}"#, "see https://a/timed/out", "timed 'x' out"] {
        assert!(!matches("error-phrase = 'timed out'", &error(text)), "{text}");
    }
}

#[test]
fn phrases_pass_over_stack_frames() {
    for text in
        ["Traceback:\n  File \"h.py\", line 1, in f\n    f()  # timed out\nOops", "Oops\n    at timedOut (h.js:1)"]
    {
        assert!(!matches("error-phrase = 'timed out'", &error(text)), "{text}");
        assert!(matches("error-phrase = 'oops'", &error(text)), "{text}");
    }
}

#[test]
fn a_wait_in_the_text_is_a_floor() {
    let rules = rules("[[rule]]\nname = 'it'\ntiers = '1s'");
    for (text, wait) in [
        ("Retry-After: 30", 30_000),
        ("Please try again in 1m30s.", 90_000),
        ("retry in 2.5 seconds", 2500),
        (r#"{"retry_after_ms": 4000}"#, 4000),
        ("retryAfter=7", 7000),
        ("try again in 20ms", 1000),
        ("retry after 1893456000", 3_600_000),
        ("retry after 2030-01-01T00:00:00Z", 1000),
        ("no retry after 5 attempts", 1000),
        ("bad note 'retry after 50'", 1000),
    ] {
        assert_eq!(verdict(&rules, &error(text)).action, Action::RetryAfter(wait), "{text}");
    }
}

#[test]
fn no_text_makes_the_rules_panic() {
    const PIECES: &[&str] = &[
        "'",
        "\"",
        "`",
        "\\",
        "\n",
        "  File \"",
        "    ",
        "at ",
        "é",
        "日本",
        "b",
        "ORA",
        "-",
        "503",
        "retry after ",
        "1.",
        "(",
        ")",
        ":",
        ",",
        "{",
        "/",
        "://",
        "@",
        "arn",
        "code",
        "=",
        " ",
        "E",
        "SqlState",
        "[SQL:",
        "<",
        ".rb:",
        "Error",
    ];
    let rules = rules("[[rule]]\nname = 'it'\nerror-type = '*é?x*'\nclass = 'unknown'");
    let mut random = fastrand::Rng::with_seed(11);
    let mut text = || (0..random.usize(..14)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>();
    for _ in 0..10_000 {
        assert!(!verdict(&rules, &Case::new(&text(), &text()).cause(&text(), &text())).rule.is_empty());
    }
}
