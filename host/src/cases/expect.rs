//! What a case expects, and how the policy's answer differs from it.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use backstop_driver::terminal::printable;
use backstop_engine::{Action, Class, RedriveAction, RedriveVerdict};
use serde::Deserialize;

use super::Difference;
use super::scenario::{NOW, Scenario};
use super::values::{Between, Body, Parsed, one_of};
use crate::answer::{action_name, exact_duration};
use crate::{Answer, Fault, Policy, schedule};

#[derive(Debug)]
pub(super) enum Expect {
    Failure(ExpectOfFailure),
    Letter(ExpectOfLetter),
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ExpectOfFailure {
    class: Option<Parsed<Class>>,
    action: Option<Parsed<FailureAction>>,
    rule: Option<Parsed<String>>,
    delay: Option<Between>,
    sign_of_outage: Option<Parsed<bool>>,
    /// The attempt on which the policy gives up, if the failure repeats.
    total_attempts: Option<Parsed<u32>>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectOfLetter {
    action: Option<Parsed<LetterAction>>,
    reason: Option<Parsed<String>>,
    body: Option<Body>,
}

#[derive(Debug, PartialEq)]
struct FailureAction(&'static str);

impl FromStr for FailureAction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(&["retry", "retry-now", "park", "discard"], text).map(Self)
    }
}

#[derive(Debug, PartialEq)]
struct LetterAction(&'static str);

impl FromStr for LetterAction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(&["redrive", "repair", "keep", "discard"], text).map(Self)
    }
}

impl From<ExpectOfFailure> for Expect {
    fn from(expect: ExpectOfFailure) -> Self {
        Self::Failure(expect)
    }
}

impl From<ExpectOfLetter> for Expect {
    fn from(expect: ExpectOfLetter) -> Self {
        Self::Letter(expect)
    }
}

#[derive(Default)]
pub(super) struct Checked {
    pub(super) answer: String,
    pub(super) differences: Vec<Difference>,
    /// The rules that the case reached.
    pub(super) rules: Vec<String>,
}

impl Checked {
    fn differs(&mut self, field: &'static str, expected: impl Display, actual: impl Display) {
        self.differences.push(Difference { field, expected: expected.to_string(), actual: actual.to_string() });
    }

    fn compare<T: PartialEq + Display>(&mut self, field: &'static str, expected: Option<T>, actual: T) {
        if let Some(expected) = expected.filter(|expected| *expected != actual) {
            self.differs(field, expected, actual);
        }
    }
}

impl Expect {
    pub(super) fn validate(&self, scenario: &Scenario) -> Result<(), &'static str> {
        const NOTHING: &str = r#"this case expects nothing; add, say, expect = { action = "park" }"#;
        match self {
            Self::Failure(_) if scenario.says_how_it_was_parked() => {
                Err("in a [[case]], `class` and `rule` belong inside `expect`, and `reason` is not known yet")
            }
            Self::Failure(expect) if *expect == ExpectOfFailure::default() => Err(NOTHING),
            Self::Letter(expect) if *expect == ExpectOfLetter::default() => Err(NOTHING),
            _ => Ok(()),
        }
    }

    pub(super) fn check(&self, policy: &Policy, scenario: &Scenario) -> Checked {
        let checked = match self {
            Self::Failure(expect) => expect.check(policy, scenario),
            Self::Letter(expect) => expect.check(policy, scenario),
        };
        checked.unwrap_or_else(|fault| {
            let mut checked = Checked { answer: "no verdict".into(), ..Checked::default() };
            checked.differs("answer", "a verdict", format!("a fault: {fault}"));
            checked
        })
    }
}

impl ExpectOfFailure {
    fn check(&self, policy: &Policy, scenario: &Scenario) -> Result<Checked, Fault> {
        let case = scenario.case();
        let verdict = policy.session().classify(&case)?;
        let answer = Answer::from(verdict.clone()).to_string();
        let mut checked = Checked { answer, rules: vec![verdict.rule.clone()], ..Checked::default() };

        checked.compare("class", self.class.map(|class| class.0), verdict.class);
        checked.compare("action", self.action.as_ref().map(|action| action.0.0), action_name(verdict.action));
        checked.compare("rule", self.rule.as_ref().map(|rule| &rule.0), &verdict.rule);
        checked.compare("sign-of-outage", self.sign_of_outage.map(|flag| flag.0), verdict.sign_of_outage);
        if let Some(Between(least, most)) = self.delay {
            let delay = if let Action::RetryAfter(delay) = verdict.action { Some(delay) } else { None };
            if !delay.is_some_and(|delay| (least..=most).contains(&delay)) {
                checked.differs("delay", range(least, most), delay.map_or("none".into(), exact_duration));
            }
        }
        if let Some(Parsed(expected)) = self.total_attempts {
            let steps = schedule(policy, &case)?;
            match steps.last().filter(|step| step.gives_up()) {
                Some(last) => checked.compare("total-attempts", Some(expected), last.attempt),
                None => checked.differs("total-attempts", expected, "no end"),
            }
            checked.rules.extend(steps.into_iter().map(|step| step.verdict.rule));
        }
        Ok(checked)
    }
}

impl ExpectOfLetter {
    fn check(&self, policy: &Policy, scenario: &Scenario) -> Result<Checked, Fault> {
        let letter = scenario.dead_letter();
        let RedriveVerdict { action, reason } = policy.session().redrive_filter(&letter, Some(&scenario.queue), NOW)?;
        let (action, body) = match &action {
            RedriveAction::Redrive => ("redrive", letter.body()),
            RedriveAction::Repair(body) => ("repair", &**body),
            RedriveAction::Keep => ("keep", letter.body()),
            RedriveAction::Discard => ("discard", letter.body()),
        };
        // A rule's name is its reason, or what comes before the colon in it.
        let names = reason.match_indices(": ").map(|(end, _)| &reason[..end]).chain([&*reason]);
        let rules: Vec<String> = names.map(Into::into).collect();
        let mut checked = Checked { answer: format!("{action} ({})", printable(&reason)), rules, ..Checked::default() };

        checked.compare("action", self.action.as_ref().map(|action| action.0.0), action);
        if let Some(Parsed(expected)) = self.reason.as_ref().filter(|expected| !reason.contains(&expected.0)) {
            checked.differs("reason", format!("one that contains {expected:?}"), format!("{reason:?}"));
        }
        if let Some(Body(expected)) = self.body.as_ref().filter(|expected| !same_body(&expected.0, body)) {
            checked.differs("body", expected, body);
        }
        Ok(checked)
    }
}

fn range(least: Duration, most: Duration) -> String {
    if least == most { exact_duration(least) } else { format!("{} to {}", exact_duration(least), exact_duration(most)) }
}

/// JSON is compared by value, so that spacing and the order of keys do not matter.
fn same_body(expected: &str, actual: &str) -> bool {
    let json = serde_json::from_str::<serde_json::Value>;
    expected == actual || matches!((json(expected), json(actual)), (Ok(expected), Ok(actual)) if expected == actual)
}
