//! No metadata in a Kafka commit causes a panic, or has a worker pass over unfinished records.
#![no_main]

use backstop_kafka::fuzz::check_commit;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// The seeds are for this one.
const OFFSET: i64 = 70;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Few changes to Base64 reach the format within it, so the input stands for that too.
    let encoded = format!("backstop:1:{}", BASE64_STANDARD_NO_PAD.encode(input));
    for most_bytes in [0, 60, 4096] {
        check_commit(OFFSET, &String::from_utf8_lossy(input), most_bytes);
        check_commit(OFFSET, &encoded, most_bytes);
    }
});
