//! What a redrive filter sees of an encoded body.

use backstop_engine::{Content, Delivery, Message, RedriveAction, Timestamp};
use backstop_host::{Decoding, Policy};
use base64::prelude::*;

use crate::{components, support};

fn letter(json: &str) -> Message {
    Message::open("dlq", Delivery { content: Content::new(BASE64_STANDARD.encode(json)), ..Delivery::default() })
}

#[test]
fn code_keeps_the_exact_bytes_and_is_told_what_they_hold() {
    let (letter, policy) = (letter(r#"{"id":7}"#), Policy::load(&components::echoing_extra_and_body()).unwrap());
    let verdict = policy.session().redrive_filter(&letter, None, Timestamp::default()).unwrap();
    assert_eq!((verdict.action, &*verdict.reason), (RedriveAction::Repair(r#"{"id":7}"#.into()), letter.body()));
}

#[test]
fn rules_see_into_a_body_up_to_the_limit() {
    let rules = "[[redrive]]\nname = 'gold'\nbody.tier = 'gold'\naction = 'redrive'";
    let policy = Policy::load(&support::rules(rules)).unwrap();
    for (size, action) in
        [(Decoding::POLICY_LIMIT, RedriveAction::Redrive), (Decoding::POLICY_LIMIT + 1, RedriveAction::Keep)]
    {
        let frame = r#"{"pad":"","tier":"gold"}"#;
        let json = frame.replace(r#""","#, &format!(r#""{}","#, "a".repeat(size - frame.len())));
        let verdict = policy.session().redrive_filter(&letter(&json), None, Timestamp::default()).unwrap();
        assert_eq!(verdict.action, action);
    }
}
