//! Reads the header of compiled rules, and works one out for version 1.

use backstop_policy::{Delays, Retry, hours, minutes, seconds};

use crate::format::{Compiled, Header, OwnDefaults, Rule, Step, Treatment};

impl Header {
    /// None if `settings` are not compiled rules.
    pub fn read(settings: &[u8]) -> Option<Self> {
        let (header, _) = Self::split(settings).ok()?;
        header.or_else(|| {
            let own_defaults = own_defaults_of_version_1(settings)?;
            Some(Self { reads_stack: false, own_defaults, misreads_packages: true })
        })
    }
}

/// Version 1 did not record `[defaults]`, so its stock rules are held against the schedules that they came with.
fn own_defaults_of_version_1(settings: &[u8]) -> Option<OwnDefaults> {
    let encoded = Compiled::decode(settings).ok()?.classify.rules;
    let schedule_of = |name: &str| {
        // The stock rules come last.
        let mut rules = encoded.iter().rev().filter_map(|rule| postcard::from_bytes::<Rule<Treatment>>(rule).ok());
        match rules.find(|rule| rule.name == name)?.outcome.step {
            Step::Retry(retry) => Some(retry),
            Step::Park | Step::Discard => None,
        }
    };
    let schedule = |first, factor, max, attempts, give_up_after| Retry {
        delays: Delays::Backoff { first, factor, max },
        max_attempts: Some(attempts),
        give_up_after,
        retry_now: false,
    };
    let transient = schedule(seconds(2), 2.0, minutes(15), 15, Some(hours(12)));
    let throttled = schedule(seconds(10), 2.0, minutes(30), 20, Some(hours(24)));
    let unknown = schedule(seconds(5), 4.0, minutes(15), 3, None);
    Some(OwnDefaults {
        transient: schedule_of("stock/stated-transient")? != transient,
        throttled: schedule_of("stock/stated-throttled")? != throttled,
        unknown: schedule_of("stock/stated-unknown")? != unknown,
    })
}
