//! Policies that the first release built, and its release history.

use backstop_engine::{Action, Class, Failure, Verdict};
use backstop_host::{Cases, Policy, STOCK_WASM, Scenario, with_settings};
use backstop_tests::{backstop, no_aws};

use crate::{copy_of, fixture, json_fixture, json_of};

const OWN_DEFAULTS: &str = include_str!("../../fixtures/own-defaults.toml");

fn release(number: usize) -> Policy {
    let history = json_fixture("releases/policy.wasm.history.json");
    let file = history["releases"][number - 1]["file"].as_str().unwrap();
    Policy::from_file(fixture(&format!("releases/policy.wasm.versions/{file}.wasm"))).unwrap()
}

fn built_today(rules: &str) -> Policy {
    Policy::load(&with_settings(STOCK_WASM, &backstop_rules::compile(rules).unwrap()).unwrap()).unwrap()
}

fn verdict(policy: &Policy, failure: Failure) -> Verdict {
    let mut scenario = Scenario::default();
    scenario.failure = failure;
    policy.session().classify(&scenario.case()).unwrap()
}

/// Whether the engine is told that a verdict is the stock rules' own: for a transient, a throttled and an unknown error.
fn from_stock(policy: &Policy) -> [bool; 3] {
    ["timed out", "rate exceeded", "no idea"].map(|text| verdict(policy, Failure::new("Error", text)).from_stock)
}

#[test]
fn rules_give_their_verdicts_and_the_stock_ones_stay_stock() {
    let old = release(1);
    assert_eq!(&*old.version(), "orders@1#ad4e991a394f");
    include_str!("../../manual/cases.toml").parse::<Cases>().unwrap().run(&old).assert_passed();
    assert_eq!(from_stock(&old), [true; 3]);
    assert!(!verdict(&old, Failure::new("OutOfStock", "")).from_stock);

    // Its stock rules would read the package as words, and park for "validation".
    let full_type = Some("shop.validation.CarrierDown".into());
    let qualified = verdict(&old, Failure { full_type, ..Failure::new("CarrierDown", "") });
    assert_eq!(qualified, verdict(&old, Failure::new("CarrierDown", "")));
    assert_eq!(qualified.class, Class::Unknown);
}

#[test]
fn limits_that_a_user_set_are_not_taken_for_the_stock_ones() {
    assert_eq!(from_stock(&release(2)), [false, true, false]);
    assert_eq!(from_stock(&built_today(OWN_DEFAULTS)), [false, true, false]);
    assert_eq!(from_stock(&built_today("[defaults.unknown]\nmax-attempts = 3")), [true, true, false]);
    assert_eq!(from_stock(&Policy::stock().unwrap()), [true; 3]);
}

#[test]
fn a_code_policy_passes_its_cases_and_what_it_leaves_open_is_stock() {
    let policy = Policy::from_file(fixture("code-policy.wasm")).unwrap();
    Cases::from_file(fixture("code-policy-cases.toml")).unwrap().run(&policy).assert_passed();
    let own = verdict(&policy, Failure::new("LedgerClosed", ""));
    assert_eq!((own.action, own.from_stock), (Action::Park, false));
    assert_eq!(from_stock(&policy), [true; 3]);
}

#[test]
fn a_release_history_opens_whole_and_goes_on() {
    let folder = copy_of(&fixture("releases"));
    let policy = |words: &[&str]| json_of(backstop(no_aws()).arg("policy").args(words).current_dir(&folder));
    let written = json_fixture("releases/policy.wasm.history.json");

    policy(&["rollback", "policy.wasm", "--to", "2"]);
    let history = policy(&["history", "policy.wasm"]);
    let releases = history["releases"].as_array().unwrap();
    assert_eq!(releases[..3], written["releases"].as_array().unwrap()[..]);
    assert_eq!((releases.len(), &releases[3]["policy"]), (4, &written["releases"][1]["policy"]));
}
