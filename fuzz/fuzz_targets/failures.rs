//! Any error text and any body get a verdict from rules, a place in a log, and never a panic.
#![no_main]

use std::sync::LazyLock;

use backstop_driver::{reported, terminal};
use backstop_engine::redact::Mask;
use backstop_engine::{Content, Failure, field_of, text};
use backstop_policy::testing::Case;
use backstop_rules::{Rules, compile};

const READS_THE_BODY: &str = r#"
[[rule]]
name = "field"
body.s3.object.key = "reports/*"
attribute.tenant = "acme"
class = "permanent"

[[rule]]
name = "event"
body.Event = "s3:TestEvent"
class = "permanent"
"#;

static COMPILED: LazyLock<Vec<u8>> = LazyLock::new(|| compile(READS_THE_BODY).unwrap());
thread_local!(static RULES: Rules<'static> = Rules::load(&COMPILED).unwrap());

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (error, body) = input.split_once('|').unwrap_or((input, input));
    let reported = serde_json::from_str(error).ok().and_then(|json| reported::from_json(&json));
    let failure =
        reported.or_else(|| reported::from_stack_trace(error)).unwrap_or_else(|| Failure::new("Error", error)).tidied();
    assert!(failure.message.len() <= 4096 && failure.message.chars().all(text::queue_allows));
    assert!(Mask::new(&Content::new(body)).failure(&failure).message.len() <= 600);
    assert!(!terminal::printable(error).contains(char::is_control));
    field_of(body, "Records.0.s3.object.key");

    let case = Case::new(&failure.error_type, &failure.message).body(body);
    assert!(RULES.with(|rules| rules.classify(&case.failure, &case.message, &case.history)).is_some());
});
