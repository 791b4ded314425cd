use backstop_policy::testing::{s3, sns};
use backstop_policy::{Class, DeadLetter, RedriveAction, RedriveVerdict};

use crate::{error, rules};

const ORDERS: &str = include_str!("../../../examples/orders.toml");

#[test]
fn a_filter_matches_the_s3_key_inside_sns_and_leaves_the_body_alone() {
    let letter = |key| error("").body(sns(&s3("uploads", key))).parked("stock/invalid", Class::Permanent);
    let rules = rules(ORDERS);
    let redriven = RedriveVerdict::redrive("reports: the report parser is fixed");
    assert_eq!(rules.redrive_filter(&letter("reports%2FQ1+2026.csv")), redriven);
    assert_eq!(rules.redrive_filter(&letter("photos/a.png")), RedriveVerdict::keep("no [[redrive]] rule matches"));
}

#[test]
fn a_filter_can_bound_redrives() {
    let letter = |redrives| DeadLetter { redrives, ..error("").parked("stock/timeout", Class::Transient) };
    let rules = rules(ORDERS);
    assert_eq!(rules.redrive_filter(&letter(1)), RedriveVerdict::redrive("outage"));
    assert_eq!(rules.redrive_filter(&letter(2)).action, RedriveAction::Keep);
}

#[test]
fn filters_see_the_context_or_its_absence() {
    let mut explained = error("HTTP 503").attempt(15).parked("stock/http-5xx", Class::Transient);
    explained.context.as_mut().unwrap().consumer_version = "41".into();
    let bare = DeadLetter { context: None, ..explained.clone() };
    let goes = |conditions: &str| {
        let rules = rules(&format!("[[redrive]]\nname = 'it'\naction = 'redrive'\n{conditions}"));
        [&explained, &bare].map(|letter| rules.redrive_filter(letter).action == RedriveAction::Redrive)
    };
    for conditions in [
        "rule = 'stock/http-*'",
        "status = 503",
        "attempts = '> 9'",
        "consumer-version = 41",
        "park-reason = 'exhausted'",
    ] {
        assert_eq!(goes(conditions), [true, false], "{conditions}");
    }
    assert_eq!(goes("park-reason = 'none'"), [false, true]);
    assert_eq!(goes("class = 'unknown'"), [false, true]);
    assert_eq!(goes(""), [true, true]);
}

#[test]
fn with_no_filter_everything_stays() {
    let letter = error("").parked("stock/timeout", Class::Transient);
    assert_eq!(rules("").redrive_filter(&letter), RedriveVerdict::keep("the policy has no [[redrive]] rules"));
}
