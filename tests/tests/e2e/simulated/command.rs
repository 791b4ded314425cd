//! `backstop simulate`.

use std::process::Output;

use backstop_tests::{backstop, no_aws};
use serde_json::Value;

fn simulate(variables: &[(&str, &str)], args: &[&str]) -> Output {
    backstop(no_aws()).envs(variables.iter().copied()).arg("simulate").args(args).output().unwrap()
}

#[test]
fn with_no_arguments_it_compares_both_sides_and_draws_them() {
    let output = simulate(&[], &[]);
    let text = String::from_utf8(output.stdout).unwrap();
    let row =
        |label| text.lines().find_map(|line| line.strip_prefix(label)).unwrap().split_whitespace().collect::<Vec<_>>();
    assert_eq!((row("Handled"), row("Dead letters")), (vec!["1000", "0"], vec!["0", "1000"]), "{text}");
    assert!(text.contains('█') && output.status.success(), "{text}");
}

#[test]
fn it_follows_the_settings_and_flags_healthy_dead_letters() {
    let args = ["--json", "--messages", "100", "--error", "ValidationError: no total"];
    let output = simulate(&[("BACKSTOP_GUARD", "off")], &args);
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["backstop"]["reasons"]["permanent"], 100);
    assert_eq!(result["plain"]["handler_calls"], 500);
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn bad_options_name_their_cure() {
    let cases: [(&[&str], _); 6] = [
        (&["--poison", "0.5"], "such as 0.5%"),
        (&["--outage", "30"], "a number and a unit"),
        (&["--retention", "15d"], "to 14days"),
        (&["--visibility", "5s"], "below the function's --timeout"),
        (&["--attribute", "AWS.x=1"], "SQS would refuse"),
        (&["--policy", "absent.wasm"], "absent.wasm"),
    ];
    for (args, cure) in cases {
        let output = simulate(&[], args);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.contains(cure), "{args:?}: {said}");
    }
}
