//! A request to the console is read or refused. The first line is its query string, and the rest its body.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let query = String::from_utf8_lossy(parts.next().unwrap_or_default());
    backstop_console::fuzz::check(&query, parts.next().unwrap_or_default());
});
