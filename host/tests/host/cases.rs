//! Files of cases.

use backstop_host::{CaseResults, Cases, Policy};

use crate::components;
use crate::support::rules;

const RULES: &str = r#"
[[rule]]
name = "gold"
error-type = "OutOfStock"
body.customer.tier = "gold"
attribute.region = "eu"
class = "transient"
tiers = ["90s", "1h"]

[[rule]]
name = "unique"
code = "23505"
class = "permanent"

[[redrive]]
name = "old"
age = "> 1h"
rule = "unique"
action = "redrive"
reason = "the index is gone"
"#;

const GOLD: &str = r#"
[[case]]
name = "gold waits"
error-type = "OutOfStock"
body = { customer = { tier = "gold" }, placed = 2027-01-02 }
attribute.region = "eu"
"#;

fn run(cases: &str) -> CaseResults {
    cases.parse::<Cases>().unwrap().run(&Policy::load(&rules(RULES)).unwrap())
}

#[test]
fn every_input_reaches_the_policy_and_every_rule_is_counted() {
    let report = run(&format!(
        r#"{GOLD}expect = {{ class = "transient", action = "retry", delay = "1m 30s", rule = "gold", total-attempts = 3 }}
        {GOLD}attempts = 2
        expect.delay = ["30m", "2h"]

        [[case]]
        code = 23505
        expect.rule = "unique"

        [[case]]
        status = 429
        retry-after = "10m"
        expect = {{ class = "throttled", delay = "10m" }}

        [[case]]
        causes = [{{ error-type = "TimeoutError" }}]
        expect.class = "transient"

        [[dead-letter]]
        rule = "unique"
        age = "2h"
        expect = {{ action = "redrive", reason = "index" }}"#
    ));
    report.assert_passed();
    assert_eq!((report.cases.len(), report.unreached), (6, vec![]));
}

#[test]
fn a_failure_shows_each_difference_and_the_rules_not_reached() {
    let report =
        run(&format!("{GOLD}expect = {{ class = 'permanent', action = 'retry', delay = '91s', total-attempts = 5 }}"));
    let expected = format!(
        "FAILED  gold waits (line 2)
  class: expected permanent, got transient
  delay: expected 1m 31s, got 1m 30s
  total-attempts: expected 5, got 3
  the policy said: transient: retry after 1m 30s (rule gold)

{}: 0 passed, 1 failed
Rules that no case reached: unique, old",
        report.policy
    );
    assert_eq!(report.to_string(), expected);
}

#[test]
fn a_fault_fails_its_case_alone() {
    let cases = "[[case]]\nerror-type = 'Bad'\nexpect.action = 'park'\n[[case]]\nexpect.action = 'park'";
    let report =
        cases.parse::<Cases>().unwrap().run(&Policy::load(&components::misbehaving(components::TRAP)).unwrap());
    assert_eq!(report.failures().map(|case| case.line).collect::<Vec<_>>(), [1]);
    assert!(report.to_string().contains("got a fault: the policy trapped"));
}

#[test]
fn a_repaired_body_is_compared_as_json() {
    let policy = Policy::load(&components::repairing_with(r#"{ \"n\" : 1 }"#, 11)).unwrap();
    let passes = |n| format!("[[dead-letter]]\nexpect.body.n = {n}").parse::<Cases>().unwrap().run(&policy).passed();
    assert!(passes(1) && !passes(2));
}

#[test]
fn a_file_as_windows_saves_it_in_another_letter_case_reads_the_same() {
    let clean = format!("{GOLD}attempts = 2\nexpect = {{ class = 'transient', action = 'retry', delay = '1h' }}\n");
    let typed =
        format!("\u{FEFF}{GOLD}attempts = '2'\nexpect = {{ class = 'Transient', action = 'RETRY', delay = '1 H' }}");
    run(&clean).assert_passed();
    assert_eq!(run(&typed.replace('\n', "\r\n")), run(&clean));
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let mistakes = [
        ("", "no [[case]]"),
        ("[[cases]]", "line 1: unknown field `cases`"),
        ("[[case]]\nerror_type = 'A'", "line 2: unknown field `error_type`"),
        ("[[case]]\nerror-type = 'A'", "line 1: missing field `expect`"),
        ("\n[[case]]\nexpect = {}", "line 2: this case expects nothing"),
        ("[[case]]\nclass = 'permanent'\nexpect.action = 'park'", "belong inside `expect`"),
        ("[[case]]\nexpect.action = 'keep'", "line 2: \"keep\" will not do: use one of retry, retry-now, park"),
        ("[[case]]\nexpect.delay = 30", "a number and a unit"),
        ("[[case]]\nexpect.delay = ['1m', '1s']", "the least and the most"),
        ("[[case]]\nname\u{a0}= 'a'", r"name\u{a0}="),
        ("[[case]]\nattempts = 0", "line 2"),
        ("[[case]]\nstatus = [500, 503]", "line 2: give one value"),
        (&format!("[[case]]\nbody = {}", "[".repeat(100_000)), "line 2"),
    ];
    for (text, words) in mistakes {
        let error = text.parse::<Cases>().unwrap_err().to_string();
        assert!(error.contains(words), "{error:?} lacks {words:?}");
    }
}

#[test]
fn names_stay_text_in_junit_and_on_a_terminal() {
    let report = run("[[case]]\nname = \"<a href=\\\"x\\\">&\\u001b[2J\\uffff\"\nexpect.action = 'discard'");
    let xml = report.junit("a&b.toml");
    assert!(
        xml.contains(r#"<testcase name="&lt;a href=&quot;x&quot;&gt;&amp;\u{1b}[2J�" classname="a&amp;b.toml""#),
        "{xml}"
    );
    assert!(xml.contains(r#"tests="1" failures="1""#) && xml.contains(r#"<failure message="action: expected discard"#));
    assert!(!report.to_string().contains('\x1b'));
}
