use backstop_policy::{Action, Class};

use crate::{error, rules, verdict, waits};

fn waits_of(settings: &str) -> Vec<u32> {
    waits(&rules(&format!("[[rule]]\nname = 'it'\n{settings}")), error(""))
}

#[test]
fn tiers_are_tried_once_each_and_the_last_can_repeat() {
    assert_eq!(waits_of("tiers = ['1m', '10m', '1h', '3h']"), [60, 600, 3600, 10_800]);
    assert_eq!(waits_of("tiers = ['5s', '1m']\nmax-attempts = 5"), [5, 60, 60, 60]);
}

#[test]
fn backoff_takes_what_it_leaves_out_from_its_class() {
    assert_eq!(waits_of("backoff = { first = '1s', factor = 3, max = '20s' }\nmax-attempts = 6"), [1, 3, 9, 20, 20]);
    assert_eq!(waits_of("class = 'unknown'\nbackoff = '1m'"), [60, 120]);
    assert_eq!(waits_of("class = 'throttled'\nmax-attempts = 3"), [10, 20]);
}

#[test]
fn a_bound_that_was_not_written_does_not_cut_a_schedule_short() {
    assert_eq!(waits_of("tiers = ['12h', '1d', '2d']").len(), 3);
    assert_eq!(waits_of("max-attempts = 100").len(), 99);
    assert_eq!(waits_of("backoff = { first = '1m', factor = 1 }\ngive-up-after = '1h'").len(), 60);
}

#[test]
fn defaults_change_the_stock_rules_too() {
    let rules = rules("[defaults.transient]\ntiers = ['5s', '1m', '30m']\n[defaults.unknown]\nmax-attempts = 2");
    assert_eq!(waits(&rules, error("timed out")), [5, 60, 1800]);
    assert_eq!(waits(&rules, error("?")), [5]);
}

#[test]
fn the_class_and_the_action_imply_each_other() {
    for (settings, class, action) in [
        ("class = 'Permanent'", Class::Permanent, Action::Park),
        ("action = 'park'", Class::Permanent, Action::Park),
        ("action = 'retry'", Class::Transient, Action::RetryAfter(2000)),
        ("action = 'retry-now'", Class::Transient, Action::RetryNow),
        ("class = 'throttled'\naction = 'park'", Class::Throttled, Action::Park),
        ("class = 'permanent'\naction = 'retry'", Class::Permanent, Action::RetryAfter(5000)),
    ] {
        let verdict = verdict(&rules(&format!("[[rule]]\nname = 'it'\n{settings}")), &error(""));
        assert_eq!((verdict.class, verdict.action), (class, action), "{settings}");
    }
}
