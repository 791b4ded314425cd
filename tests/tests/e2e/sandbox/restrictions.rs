//! Each restriction of the tests' Lambda bites, and the same probe passes without it.

use std::fs;
use std::time::Duration;

use backstop_tests::{Function, command, no_aws, repository, wait_until};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::TIMEOUT;

/// A confined function, and a free one.
fn probes() -> (Function, Function) {
    let runtime = || command(repository().join("tests/fixtures/probing_runtime.py"), no_aws());
    (Function::start(&mut runtime()), Function::start_unconfined(&mut runtime()))
}

fn refusal(function: &Function, event: Value) -> Value {
    function.invoke(event.to_string(), TIMEOUT).response()
}

#[test]
fn the_calls_that_lambda_may_refuse_are_refused() {
    let (confined, free) = probes();
    for call in [libc::SYS_prctl, libc::SYS_setpgid, libc::SYS_setsid, libc::SYS_memfd_create, libc::SYS_membarrier] {
        assert_eq!(refusal(&confined, json!({ "syscall": call })), "EPERM", "call {call}");
        assert_ne!(refusal(&free, json!({ "syscall": call })), "EPERM", "call {call}");
    }
}

#[test]
fn only_the_temporary_folder_can_be_written() {
    let (confined, free) = probes();
    let (temporary, elsewhere) = (TempDir::new().unwrap(), TempDir::new_in("/dev/shm").unwrap());
    assert_eq!(refusal(&confined, json!({ "write": temporary.path().join("new") })), Value::Null);

    let write = json!({ "write": elsewhere.path().join("file") });
    assert_eq!(refusal(&confined, write.clone()), "EACCES", "a new file");
    assert_eq!(refusal(&free, write.clone()), Value::Null);
    assert_eq!(refusal(&confined, write), "EACCES", "a file that exists");
}

#[test]
fn a_function_and_its_children_are_frozen_between_invocations() {
    let (function, ticks) = (probes().0, NamedTempFile::new().unwrap());
    let lines = || fs::read_to_string(&ticks).unwrap().lines().map(String::from).collect::<Vec<_>>();
    refusal(&function, json!({ "tick": ticks.path(), "ticks": [ticks.path(), "3"] }));

    // A shell that is in the middle of a vfork waits for its stopped child, and shows as D.
    let is_stopped = |pid: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.contains("State:\tT") || status.contains("State:\tD")
    };
    wait_until("both have stopped", || is_stopped(&function.pid().to_string()) && is_stopped(&lines()[0]));
    let frozen_at = lines().len();
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(lines().len(), frozen_at);

    refusal(&function, json!({ "ticks": [ticks.path(), frozen_at.to_string()] }));
    assert!(lines().len() > frozen_at);
}
