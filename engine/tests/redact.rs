//! What is struck from contexts, and what is masked in logs.

use backstop_engine::redact::{Mask, add_patterns, strike_credentials};
use backstop_engine::{Attribute, CONTEXT_ATTRIBUTE, Content, Context, Delivery, Message};
use serde_json::json;

#[test]
fn credentials_are_struck_and_the_rest_stays() {
    for (text, struck) in [
        ("GET https://a.test/v1?api_key=abc&page=2 failed", "GET https://a.test/v1?api_key=***&page=2 failed"),
        ("https://a.test/f?X-Amz-Signature=0a1b&sig=x", "https://a.test/f?X-Amz-Signature=***&sig=***"),
        ("postgres://app:hun/t@r2@db:5432/orders is down", "postgres://app:***@db:5432/orders is down"),
        ("redis://:hunter2@cache https://key@a.test/1", "redis://:***@cache https://***@a.test/1"),
        ("app:hunter2@tcp(db:3306)/orders", "app:***@tcp(db:3306)/orders"),
        ("Authorization: Digest a=b, c=d\nHost: a", "Authorization: ***\nHost: a"),
        ("{'Cookie': 'a=b; c=d', 'Accept': 'x'}", "{'Cookie': '***', 'Accept': 'x'}"),
        (r#"{\"clientSecret\":\"two words\",\"n\":1}"#, r#"{\"clientSecret\":\"***\",\"n\":1}"#),
        ("sent Bearer abcdef and Basic YTpi", "sent Bearer *** and Basic ***"),
        ("host=db DB_PASSWORD=a&b! user=app", "host=db DB_PASSWORD=*** user=app"),
        ("curl -u app:hunter --token abc", "curl -u app:*** --token ***"),
        ("password 'hunter' or password hunter2", "password '***' or password ***"),
        ("no key sk_live_abc or AKIAIOSFODNN7EXAMPLE.", "no key *** or ***."),
        ("signed with wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "signed with ***"),
        ("-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC", "-----BEGIN EC PRIVATE KEY-----***-----END EC"),
    ] {
        assert_eq!(strike_credentials(text), struck);
        assert_eq!(strike_credentials(struck), struck, "a second time");
    }
    for innocent in [
        "ExpiredToken: The security token included in the request is expired",
        "password authentication failed for user \"app\"",
        "Unexpected token '<' and Basic auth failed",
        "https://a.test:8443/users/ada@example.com?page=2",
        "arn:aws:sqs:eu-west-1:123456789012:orders 3f2a9c1e-aaaa-4bbb-8ccc-dddddddddddd",
        "at /var/task/ProvisionedThroughputExceededExceptionUnmarshaller/IsNotAnId.java",
    ] {
        assert_eq!(strike_credentials(innocent), innocent);
    }
}

#[test]
fn masking_hides_what_errors_quote_or_repeat() {
    let content = Content::new("card 4111 of Ada, as O'Brien-078051120");
    for (text, masked) in [
        ("cannot parse card 4111 of Ada: no", "cannot parse #: no"),
        ("4111111111111111", "#"),
        ("'Ada'", "'…'"),
        ("bad name 'O'Brien-078051120' here", "bad name '…' here"),
        ("unknown field `walrus`", "unknown field `…`"),
        (r#"Unexpected token 'c', "card 4111"... is not JSON"#, r#"Unexpected token '…', "…"... is not JSON"#),
        ("Key (email)=(ada@example.com) already exists", "Key (email)=(…) already exists"),
        (r#"bad value "a \" b" at line 1"#, r#"bad value "…" at line #"#),
        (r#"near 'x', ...""bob","b":x,"p":"839"... is not JSON"#, r#"near '…', ..."…"... is not JSON"#),
        (r#"bad payload "["Bob","Eve"]" here"#, r#"bad payload "…" here"#),
        ("no total in {'card': 4111, 'to': {'n': 1}}!", "no total in {…}!"),
        ("can't read b'4111', it's cut: \"Bob", "can't read b'…', it's cut: \"…"),
        ("404 Not Found for https://a.test/v1/find?q=bob", "404 Not Found for https://a.test/v1/find?…"),
        ("a\u{9B}2J\u{202E}b", "a # b"),
    ] {
        assert_eq!(Mask::new(&content).text(text), masked);
    }
}

#[test]
fn a_value_is_recognised_through_envelopes_escapes_and_base64() {
    let payload = r#"{"name":"Zo\u00eb","data":"eyJhIjoid2FscnVzIn0=","ref":"narwhalivory"}"#;
    let content = Content::new(json!({ "Message": payload }).to_string());
    assert_eq!(Mask::new(&content).text("ZOË: walrus: narwhali: name"), "#: #: #: name");
}

#[test]
fn texts_made_to_be_slow_are_not() {
    // Were any step quadratic, this would take minutes.
    for unit in ["token=\"a\"", "a://b:", "\"\\", "'a", "{", "-----BEGIN ", "?key=", "Ada 1 "] {
        let text = unit.repeat((64 << 10) / unit.len());
        assert!(Mask::new(&Content::new(&*text)).text(&text).len() <= 600);
    }
}

#[test]
fn an_operators_patterns_are_added_and_a_regular_expression_is_refused() {
    assert!(add_patterns(r"zq_\d+").unwrap_err().contains("not regular expressions"));
    assert!(add_patterns("zq_.*").is_err());
    add_patterns("zq-????,\n *_cvv=").unwrap();
    assert_eq!(strike_credentials("ZQ-1234 zq-12345 card_cvv: 123"), "*** zq-12345 card_cvv: ***");
}

fn opened_with(context: serde_json::Value) -> Message {
    let mut content = Content::new("4111111111111111");
    content.attributes.insert(CONTEXT_ATTRIBUTE.into(), Attribute::text(context.to_string()));
    Message::open("orders", Delivery { id: "17".into(), content, ..Delivery::default() })
}

#[test]
fn an_old_context_is_read_without_its_credentials() {
    let error =
        json!({"type": "Error", "message": "token=abc", "stack": "at a://b:c@d", "causes": [{"message": "pwd=x"}]});
    let Context { error, .. } = *opened_with(json!({"v": 1, "id": "1", "error": error})).context.unwrap();
    let error = error.unwrap();
    assert_eq!([&error.message, &error.stack, &error.causes[0].message], ["token=***", "at a://b:***@d", "pwd=***"]);
}

#[test]
fn a_forged_id_is_not_logged_and_forged_text_is_cut() {
    let uuid = "3f2a9c1e-aaaa-4bbb-8ccc-dddddddddddd";
    for (id, logged) in
        [("9", "9"), (uuid, uuid), ("4111111111111111", "17"), ("ada@example.com", "17"), ("\u{9B}", "17")]
    {
        assert_eq!(opened_with(json!({"v": 1, "id": id})).id_for_logs(), logged);
    }
    let long = "x".repeat(200_000);
    let forged = opened_with(json!({"v": 1, "id": "9", "rule": long, "policy": long, "run": long, "follows": long}));
    assert!(format!("{:?}", forged.context.unwrap()).len() < 10_000);
}
