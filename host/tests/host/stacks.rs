//! Stacks and large bodies, as rules in the sandbox see them.

use backstop_engine::{Action, Failure};
use backstop_host::{Cases, MAX_FUEL, Policy, Scenario};

use crate::support::rules;

#[test]
fn rules_see_the_stack_of_a_failure_and_of_a_dead_letter() {
    let cases = r#"
        [[case]]
        error-type = "KeyError"
        stack = "in parse_order"
        expect = { action = "park" }

        [[case]]
        error-type = "KeyError"
        stack = "in read_reply"
        expect = { class = "unknown" }

        [[dead-letter]]
        error-type = "KeyError"
        stack = "in parse_order"
        expect = { action = "redrive" }
        "#;
    let policy = rules(
        "[[rule]]\nname = 'a'\nstack-contains = 'parse_order'\naction = 'park'\n\
         [[redrive]]\nname = 'b'\nstack-regex = 'parse_\\w+'\naction = 'redrive'",
    );
    let report = cases.parse::<Cases>().unwrap().run(&Policy::load(&policy).unwrap());
    assert!(report.passed(), "{report}");
}

#[test]
fn rules_that_do_not_ask_for_the_stack_are_not_handed_it() {
    let fuel = |stack: &str| {
        let mut scenario = Scenario::default();
        scenario.failure = Failure { stack: stack.into(), ..Failure::new("TimeoutError", "") };
        let mut session = Policy::stock().unwrap().session();
        session.classify(&scenario.case()).unwrap();
        session.usage().fuel
    };
    assert_eq!(fuel("at handler (app.js:1)"), fuel(""));
}

#[test]
fn a_body_of_the_costliest_shape_is_searched_within_the_limits() {
    let tiny_objects = r#"{"a":0},"#.repeat(32_000);
    let complaints = "a\n  No [type=x, input_value=0, input_type=int]\n".repeat(40);
    let mut scenario = Scenario::default();
    scenario.failure = Failure::new("ValidationError", format!("40 validation errors\n{complaints}"));
    scenario.content.body = format!("[{tiny_objects}0]").into();
    let mut session = Policy::stock().unwrap().session();
    assert_eq!(session.classify(&scenario.case()).unwrap().action, Action::Park);
    assert!(session.usage().fuel < MAX_FUEL / 4, "{:?}", session.usage());
}
