use backstop_policy::testing::Case;
use backstop_policy::{Action, Class, Stage, hours};

use crate::labels::{Parked, Score};
use crate::{error, rules, verdict, waits};

#[test]
fn usual_errors_meet_the_bar() {
    for file in [include_str!("../errors/common.json"), include_str!("../errors/libraries.json")] {
        let score = Score::of(file).unwrap();
        assert!(score.meets_the_bar() && score.would_pass.count == 0, "{score}");
    }
}

#[test]
fn the_docs_give_the_score_of_these_rules_on_errors_that_they_were_not_tuned_on() {
    let Score { would_pass, permanent, .. } = Score::of(include_str!("../errors/unseen.json")).unwrap();
    let docs = include_str!("../../../../docs/policies/stock-rules.md");
    let row = docs.lines().find(|line| line.starts_with("| Today's |")).unwrap();
    for Parked { count, of } in [would_pass, permanent] {
        assert!(row.contains(&format!("| {count} of {of} (")), "{count} of {of} are parked, and the docs say {row}");
    }
}

/// Two of the three are bugs that refuse a value of the body, and one is a race that a quick retry mends.
#[test]
fn errors_that_the_rules_were_tuned_on_are_judged_no_worse() {
    let score = Score::of(include_str!("../errors/public.json")).unwrap();
    assert!(score.would_pass.count <= 3 && score.permanent.count >= 95, "{score}");
}

/// Many permanent errors in these sets say nothing that a body could bear out, so the rules retry them.
#[test]
fn no_odd_error_that_would_pass_is_parked() {
    for file in [
        include_str!("../errors/rare.json"),
        include_str!("../errors/mixed.json"),
        include_str!("../errors/provoked.json"),
    ] {
        let score = Score::of(file).unwrap();
        assert_eq!(score.would_pass.count, 0, "{score}");
    }
}

#[test]
fn wrong_labels_miss_the_bar() {
    for (error_type, expected) in [("ValidationError", "transient"), ("TimeoutError", "permanent")] {
        let file =
            format!(r#"{{"errors": [{{"errorType": "{error_type}", "errorMessage": "", "expected": "{expected}"}}]}}"#);
        assert!(!Score::of(&file).unwrap().meets_the_bar());
    }
}

#[test]
fn each_class_has_its_schedule() {
    let stock = rules("");
    assert_eq!(waits(&stock, error("timed out")), [2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900, 900, 900, 900]);
    let throttled = waits(&stock, error("Rate exceeded"));
    assert_eq!((&throttled[..3], throttled.last(), throttled.len()), (&[10, 20, 40][..], Some(&1800), 19));
    assert_eq!(waits(&stock, error("?")), [5, 20]);
    assert!(waits(&stock, Case::new("ValidationError", "no id")).is_empty());
}

#[test]
fn time_spent_failing_bounds_retries_and_a_backlog_does_not() {
    let stock = rules("");
    let mut case = error("timed out").attempt(2);
    case.history.age = hours(300);
    assert_eq!(verdict(&stock, &case).action, Action::RetryAfter(4000));
    case.history.failing_for = hours(13);
    assert_eq!(verdict(&stock, &case).action, Action::Park);
}

#[test]
fn stages_codes_and_stated_classes_outrank_the_text() {
    let stock = rules("");
    let stated = |class| {
        let mut case = error("timed out").stage(Stage::Decode);
        case.failure.stated_class = Some(class);
        (case, class)
    };
    let io = |code| Case::new("std::io::Error", "").code(code);
    for (case, class) in [
        stated(Class::Throttled),
        stated(Class::Unknown),
        (error("timed out").stage(Stage::Decode), Class::Permanent),
        (error("invalid").stage(Stage::Timeout), Class::Transient),
        (error("invalid").stage(Stage::Store), Class::Transient),
        (Case::new("panic", "boom").stage(Stage::Crash), Class::Unknown),
        (Case::new("panic", "read ECONNRESET").stage(Stage::Crash), Class::Transient),
        (error("invalid").code("ThrottlingException").status(400), Class::Throttled),
        (error("invalid").code("ExpiredToken").status(400), Class::Unknown),
        (error("wrong token").code("InvalidSequenceTokenException").status(400), Class::Unknown),
        (Case::new("HttpRequestException", "status code does not indicate success: 400").status(400), Class::Permanent),
        (error("invalid").status(503), Class::Transient),
        (error("invalid").status(403), Class::Unknown),
        (error("service error").code("ValidationException").status(400), Class::Permanent),
        (Case::new("ValueError", "no price").cause("", "operation timed out"), Class::Transient),
        (io("TimedOut"), Class::Transient),
        (io("ConnectionRefused"), Class::Transient),
        (io("ECONNRESET"), Class::Transient),
        (io("InvalidData"), Class::Unknown),
        (io("PermissionDenied"), Class::Unknown),
    ] {
        assert_eq!(verdict(&stock, &case).class, class, "{:?}", case.failure);
    }
}

#[test]
fn blips_get_a_quick_retry_and_contention_is_no_outage() {
    let stock = rules("");
    for (text, is_quick, sign_of_outage) in [
        ("read ECONNRESET", true, true),
        ("deadlock detected", true, true),
        ("OptimisticLockException", true, false),
        ("The conditional request failed", true, false),
        ("Execution already in progress with idempotency key", false, false),
        ("connection refused", false, true),
        ("invalid sku", false, true),
    ] {
        let verdict = verdict(&stock, &error(text));
        assert_eq!((verdict.action == Action::RetryNow, verdict.sign_of_outage), (is_quick, sign_of_outage), "{text}");
    }
}

#[test]
fn a_failed_condition_is_parked_after_one_quick_retry() {
    let mut case = Case::new("ConditionalCheckFailedException", "");
    assert_eq!(verdict(&rules(""), &case).action, Action::RetryNow);
    case.history.quick_retries = 1;
    assert_eq!(verdict(&rules(""), &case).action, Action::Park);
}

#[test]
fn the_stock_rules_never_discard() {
    assert!(!backstop_rules::STOCK_RULES.contains("\"discard\""));
}
