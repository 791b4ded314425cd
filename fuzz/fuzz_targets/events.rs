//! An event is refused, or gives each of its records an id.
#![no_main]

use backstop_engine::{Message, Timestamp};
use backstop_lambda::adapter::Event;

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    let Ok(Event::Batches(batches)) = Event::parse(payload, Timestamp::default()) else { return };
    for delivery in batches.into_iter().flat_map(|batch| batch.deliveries) {
        assert!(!Message::open("q", delivery).id().is_empty());
    }
});
