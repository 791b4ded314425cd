//! The SDK's helpers, as a policy uses them.

use backstop_policy::testing::{Case, eventbridge, s3, sns};
use backstop_policy::{Action, Class, Delays, Message, Retry, S3Object, hours, minutes, seconds};

fn message(body: impl Into<Vec<u8>>) -> Message {
    Case::new("", "").body(body).message
}

#[test]
fn the_payload_is_found_inside_any_chain_of_envelopes() {
    let order = r#"{"id": "o-1", "note": "caf\u00e9 \"x\""}"#;
    let from_bus = eventbridge("shop", "Ordered", order);
    for body in [order.into(), format!("\u{FEFF}{order}"), sns(order), sns(&from_bus), sns(&sns(order)), from_bus] {
        let message = message(body);
        assert_eq!(message.layers().payload(), order);
        assert_eq!(message.field("note").as_deref(), Some("café \"x\""));
        assert_eq!(message.payload::<serde_json::Value>().unwrap()["id"], "o-1");
    }
}

#[test]
fn the_payload_has_the_first_say_and_envelopes_can_be_read_too() {
    let message = message(eventbridge("shop", "Ordered", r#"{"source": "web"}"#));
    assert_eq!(message.layers().fields("source"), ["web", "shop"]);
    assert_eq!(message.field("detail-type").as_deref(), Some("Ordered"));
}

#[test]
fn paths_reach_into_arrays_and_names_with_dots() {
    let message = message(r#"{"lines": [{"sku": "a", "n": 1.50}, {"sku": "b", "n": null}], "a.b": {"c": true}}"#);
    let layers = message.layers();
    assert_eq!(layers.fields("lines.sku"), ["a", "b"]);
    assert_eq!(layers.fields("lines.1.sku"), ["b"]);
    assert_eq!(layers.fields("lines.n"), ["1.50"]);
    assert_eq!(layers.fields("a.b.c"), ["true"]);
    assert!(layers.fields("lines.2.sku").is_empty() && layers.fields("line").is_empty());
    assert_eq!(self::message(r#" [{"id": 1}, {"id": 2}]"#).layers().fields("id"), ["1", "2"]);
}

#[test]
fn a_body_that_is_not_json_has_no_fields() {
    let deep = "[".repeat(500_000);
    for body in [&b"hello"[..], b"", br#"{"id": 1"#, br#"{"id": 1} x"#, b"{\"id\": \"\xff\"}", deep.as_bytes()] {
        assert_eq!(message(body).field("id"), None);
    }
    assert_eq!(message(sns("plain text")).layers().payload(), "plain text");
}

#[test]
fn s3_objects_are_read_from_notifications_and_bus_events() {
    let notification = s3("uploads", "Q1+report%2B%C3%A9.csv");
    let detail = r#"{"bucket": {"name": "uploads"}, "object": {"key": "Q1+report%2B%C3%A9.csv"}}"#;
    let object = S3Object { bucket: "uploads".into(), key: "Q1 report+é.csv".into() };
    for body in [sns(&notification), notification, eventbridge("aws.s3", "Object Created", detail)] {
        assert_eq!(message(body).layers().s3_objects(), std::slice::from_ref(&object));
    }
    assert_eq!(message(eventbridge("shop", "Object Created", detail)).layers().s3_objects(), []);
    assert!(message(sns(r#"{"Event":"s3:TestEvent"}"#)).layers().is_s3_test_event());
    assert!(!message(s3("uploads", "a")).layers().is_s3_test_event());
}

#[test]
fn a_new_payload_leaves_its_envelopes_as_they_were() {
    let wrap = |payload| format!("{{ \"z\" : 1.0,\n \"Type\" : \"Notification\", \"Message\" : {payload} }}");
    let quoted = |detail| serde_json::to_string(&eventbridge("shop", "Ordered", detail)).unwrap();
    assert_eq!(message(wrap(quoted(r#"{"a":1}"#))).with_payload(r#"{"b":"x"}"#), wrap(quoted(r#"{"b":"x"}"#)));
    assert_eq!(message("old").with_payload("new"), "new");
}

#[test]
fn backoff_grows_to_its_cap_and_never_overflows() {
    let delays = Delays::Backoff { first: seconds(2), factor: 1.5, max: minutes(1) };
    assert_eq!(
        [0, 1, 2, 3, 50, u32::MAX].map(|attempt| delays.after(attempt)),
        [2000, 2000, 3000, 4500, 60_000, 60_000]
    );
}

#[test]
fn time_never_parks_a_first_attempt() {
    let retry = Retry { give_up_after: Some(hours(1)), ..Retry::backoff(seconds(1), minutes(1), 9) };
    let action = |attempt| {
        let mut history = Case::new("", "").attempt(attempt).history;
        (history.age, history.failing_for) = (hours(9), hours(2));
        retry.verdict("rule", Class::Transient, &history, None).action
    };
    assert_eq!([action(1), action(2)], [Action::RetryAfter(1000), Action::Park]);
}

#[test]
fn a_quick_retry_happens_once_and_never_against_a_hint() {
    let retry = Retry { retry_now: true, ..Retry::tiers([seconds(5)]) };
    let action = |quick_retries, can_retry_now, hint| {
        let history = backstop_policy::History { quick_retries, can_retry_now, ..Case::new("", "").history };
        retry.verdict("rule", Class::Transient, &history, hint).action
    };
    assert_eq!(action(0, true, None), Action::RetryNow);
    assert_eq!(action(1, true, None), Action::RetryAfter(5000));
    assert_eq!(action(0, false, None), Action::RetryAfter(5000));
    assert_eq!(action(0, true, Some(30_000)), Action::RetryAfter(30_000));
}
