//! A rules file is refused, or loads and gives a verdict.
#![no_main]

use backstop_policy::Class;
use backstop_policy::testing::Case;
use backstop_rules::{Rules, compile};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(compiled) = compile(text) else { return };
    let rules = Rules::load(&compiled).unwrap();
    for attempt in [1, 2, 70, u32::MAX] {
        let case = Case::new("LedgerClosed", "HTTP 503").body(r#"{"id":"o-1"}"#).attempt(attempt);
        assert!(rules.classify(&case.failure, &case.message, &case.history).is_some());
        rules.redrive_filter(&case.parked("ledger", Class::Permanent));
    }
});
