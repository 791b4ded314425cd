//! The rule language and the stock rules, run natively.

mod conditions;
mod evidence;
mod includes;
mod labels;
mod mistakes;
mod order;
mod redrive;
mod schedules;
mod signals;
mod stock;

use backstop_policy::testing::Case;
use backstop_policy::{Action, Verdict};
use backstop_rules::Rules;

/// Compiled rules that live as long as the test.
fn rules(text: &str) -> Rules<'static> {
    Rules::load(backstop_rules::compile(text).unwrap().leak()).unwrap()
}

fn verdict(rules: &Rules<'_>, case: &Case) -> Verdict {
    rules.classify(&case.failure, &case.message, &case.history).unwrap()
}

/// Whether a rule with these conditions matches.
fn matches(conditions: &str, case: &Case) -> bool {
    verdict(&rules(&format!("[[rule]]\nname = 'it'\nclass = 'permanent'\n{conditions}")), case).rule == "it"
}

fn error(message: &str) -> Case {
    Case::new("Error", message)
}

/// The waits, in seconds, before a failure that repeats is parked.
fn waits(rules: &Rules<'_>, mut case: Case) -> Vec<u32> {
    case.history.can_retry_now = false;
    let mut waits = Vec::new();
    while let Action::RetryAfter(wait) = verdict(rules, &case).action {
        assert!(waits.len() < 1000, "it is never parked");
        waits.push(wait / 1000);
        case.history.attempts += 1;
        case.history.failing_for += wait;
    }
    waits
}
