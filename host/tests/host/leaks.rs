//! A policy cannot write a body into the log, nor keep running once it is given up on.

use std::time::Duration;

use backstop_engine::{Action, Policies};
use backstop_host::{Fault, LivePolicy, Policy, Settings};

use crate::components::{TRIGGER, misbehaving};
use crate::support::{Hands, at, denied_aws, failing_with};

#[test]
fn a_rule_name_that_was_not_declared_is_replaced_and_its_verdict_stands() {
    let names_its_input = "(i64.store (i32.const 272) (i64.load offset=8 (local.get 0)))";
    let mut session = Policy::load(&misbehaving(names_its_input)).unwrap().session();
    let verdict = session.classify(&failing_with(TRIGGER)).unwrap();
    assert_eq!((verdict.action, &*verdict.rule), (Action::Park, "undeclared-rule"));
}

#[test]
fn a_policy_that_is_given_up_on_is_interrupted() {
    // Growing by nothing calls into the host, so this spends minutes on its fuel.
    let slow_loop = "(drop (memory.grow (i32.const 870))) (loop $again (drop (memory.grow (i32.const 0))) (br $again))";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, misbehaving(slow_loop)).unwrap();
    let settings = Settings { timeout: Duration::from_millis(100), ..Hands::default().settings(at(file.path())) };

    // With one thread for calls, nothing else runs on it until the call has ended and dropped its memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
    let (verdict, thread_was_freed) = runtime.block_on(async {
        let policy = LivePolicy::new(settings, denied_aws());
        policy.check().await.unwrap();
        let verdict = policy.for_batch().classify(&failing_with(TRIGGER)).await.verdict;
        (verdict, tokio::time::timeout(Duration::from_secs(20), tokio::task::spawn_blocking(|| ())).await.is_ok())
    });
    runtime.shutdown_background();
    assert_eq!((verdict, thread_was_freed), (Err(Fault::TooSlow.to_string()), true));
}
