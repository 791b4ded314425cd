//! What the wrapper cuts from Lambda's events, and what it reads in a runtime's replies.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'|');
    backstop_lambda::wrap::fuzz::check(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
});
