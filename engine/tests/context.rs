//! The context attribute as a stored format.

use backstop_engine::{Attribute, CONTEXT_ATTRIBUTE, Class, Content, Context, Limits, Reason, Stage, State};

const VERSION_1: &str = r#"{"v":1,"state":"dead","id":"m-1","source":"arn:aws:sqs:eu-west-1:123456789012:orders","at":"2027-01-02T03:04:05.006Z","sent_at":"2027-01-02T03:00:00.000Z","reason":"exhausted","class":"transient","rule":"stock/network","error":{"type":"Error","message":"reset","code":"ECONNRESET","status":502,"causes":[{"type":"Inner","message":"closed"}],"stage":"handle","retry_after_ms":1500,"stated_class":"transient","stack":"at main"},"attempts":4,"receives":5,"step":3,"hops":1,"redrives":2,"first_failure_at":"2027-01-02T03:00:01.000Z","last_failure_at":"2027-01-02T03:04:05.000Z","first_received_at":"2027-01-02T03:00:00.500Z","not_before":"2027-01-02T03:02:00.000Z","consumer":"orders:7","policy":"stock@0.1.0#0123456789ab","trace_id":"1-a-b","follows":"m-0","idempotency_window_s":60,"run":"r-1","folded":{"a":{"type":"Binary.x","binary":"AP8="}}}"#;

#[test]
fn version_1_opens_whole_and_is_written_back_the_same() {
    let mut stored = Content::new("body");
    stored.attributes.extend((1..10).map(|n| (format!("attribute-{n}"), Attribute::text("a long value"))));
    stored.attributes.insert(CONTEXT_ATTRIBUTE.into(), Attribute::text(VERSION_1));

    let mut content = stored.clone();
    let context = Context::take_from(&mut content).unwrap();
    assert_eq!(
        (context.state, context.reason, context.class),
        (State::Dead, Some(Reason::Exhausted), Class::Transient)
    );
    assert_eq!((context.at.as_millis(), context.error.as_ref().unwrap().stage), (1_798_859_045_006, Stage::Handle));
    assert_eq!((content.attributes.len(), content.attributes["a"].as_bytes()), (10, &[0, 255][..]));
    assert_eq!(context.attach_to(&content, &Limits { attributes: 10, ..Limits::NONE }), Some(stored));
}
