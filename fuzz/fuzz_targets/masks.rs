//! Whatever surrounds them, neither a URL's password nor a word of the message reaches a log.
//!
//! The input is `BEFORE|AFTER|BODY`: an error's text on each side of a secret, and more of the message's body.
#![no_main]

use backstop_engine::Content;
use backstop_engine::redact::{Mask, strike_credentials};

const PASSWORD: &str = "zqhunterx";
const NAME: &str = "Xylandra";

libfuzzer_sys::fuzz_target!(|input: &str| {
    if input.contains(PASSWORD) || input.contains(NAME) {
        return;
    }
    let mut parts = input.splitn(3, '|');
    let [before, after, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let error = format!("{before} postgres://app:{PASSWORD}@db/orders for {NAME} {after}");
    assert!(!strike_credentials(&error).contains(PASSWORD));

    let message = Content::new(format!("{NAME} {body}"));
    let mask = Mask::new(&message);
    for shown in [mask.text(&error), mask.problem(&error), mask.label(&error)] {
        assert!(!shown.contains(PASSWORD) && !shown.contains(NAME), "{shown}");
        assert!(shown.len() <= 600 && !shown.contains(char::is_control), "{shown}");
    }
    assert!(!mask.label(before).contains(char::is_control));
});
