//! Runtimes that hang, die or cannot start.

use backstop_tests::{Reply, command, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::*;

fn pid(value: &Value) -> Pid {
    Pid::from_raw(value.as_i64().unwrap() as i32)
}

/// A process that nothing has reaped is as good as gone, once all of its threads are.
fn wait_for_death(pid: Pid) {
    wait_until("the process has ended", || {
        let state = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        kill(pid, None).is_err() || state.contains("State:\tZ") && state.contains("Threads:\t1\n")
    });
}

#[test]
fn a_runtime_that_dies_fails_that_record_alone() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let function = Function::start(&mut scene.unruly(language));
        let ids = scene.send([json!({}), json!({ "exit": 0 }), json!({}), json!({ "exit": 9 })]);
        let outcome = scene.deliver(&function);
        assert_eq!(outcome.failed_ids(), [&*ids[1], &*ids[3]]);
        assert_eq!(blamed(&outcome)[0], (ids[1].clone(), "Runtime.ExitError".into()));

        // Killed while idle, it is no message's fault.
        scene.send(["{}"]);
        let idle = pid(&lines_with(&scene.deliver(&function), "pid")[0]["pid"]);
        kill(idle, Signal::SIGKILL).unwrap();
        wait_for_death(idle);
        let late = scene.send(["{}"]);
        assert!(!scene.deliver(&function).failed_ids().contains(&late[0]));
    }
}

#[test]
fn a_hung_record_is_killed_with_its_children_and_a_slow_restart_is_nobodys_fault() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let function =
            Function::start(scene.unruly(language).env("BACKSTOP_HANDLER_TIMEOUT", "2s").env("INIT_SECONDS", "2.2"));
        let ids = scene.send([json!({ "hang": true }), json!({})]);
        let outcome = scene.deliver(&function);
        assert_eq!(outcome.failed_ids(), [&*ids[0]]);
        assert_eq!(blamed(&outcome), [(ids[0].clone(), "HandlerTimeout".into())]);
        wait_for_death(pid(&lines_with(&outcome, "helper")[0]["helper"]));
    }
}

/// The helpers that the scattering handler has started, once all of them run.
fn scattered(function: &Function) -> Vec<Pid> {
    let helpers = || -> Vec<Pid> {
        let lines: Vec<Value> = function.logs().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        lines.iter().filter_map(|line| line.get("helper")).map(pid).collect()
    };
    wait_until("the helpers have started", || helpers().len() >= 3);
    helpers()
}

#[test]
fn a_hung_runtime_is_killed_with_descendants_that_left_its_group_or_lost_their_parent() {
    let scene = Scene::standard();
    let mut wrapper = scene.wrapped(Language::Python, &fixtures(), "scattering.handler");
    let function = Function::start(wrapper.env("BACKSTOP_HANDLER_TIMEOUT", "4s"));
    scene.send(["{}"]);
    scene.deliver(&function);
    scattered(&function).into_iter().for_each(wait_for_death);
}

#[test]
fn a_signal_reaches_every_descendant() {
    let scene = Scene::standard();
    let function = Function::start(&mut scene.wrapped(Language::Python, &fixtures(), "scattering.handler"));
    std::thread::scope(|scope| {
        scope.spawn(|| function.invoke("{}", TIMEOUT));
        let helpers = scattered(&function);
        kill(Pid::from_raw(function.pid() as i32), Signal::SIGTERM).unwrap();
        helpers.into_iter().for_each(wait_for_death);
    });
}

#[test]
fn an_error_header_of_a_megabyte_is_passed_on() {
    let scene = Scene::standard();
    let function = Function::start(&mut scene.wrapped(Language::Python, &fixtures(), "wordy.handler"));
    let outcome = function.invoke("{}", TIMEOUT);
    assert!(outcome.headers["lambda-runtime-function-xray-error-cause"].len() > 1_000_000);
}

#[test]
fn with_no_limit_of_its_own_a_hang_is_answered_before_the_deadline() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let function = Function::start(&mut scene.unruly_by_record(language));
        let ids = scene.send([json!({}), json!({ "hang": true }), json!({})]);
        let outcome = scene.deliver_within(&function, Duration::from_secs(6));
        assert_eq!(outcome.failed_ids(), ids[1..]);
        assert_eq!(blamed(&outcome), [(ids[1].clone(), "HandlerTimeout".into())]);
        assert_eq!(function.invoke(r#"{"return":"alive"}"#, TIMEOUT).response(), "alive");
    }
}

#[test]
fn a_runtime_that_cannot_start_again_leaves_the_rest_untried() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let function = Function::start(&mut scene.unruly_by_record(language));
        let ids = scene.send([json!({}), json!({ "break": true, "exit": 1 }), json!({})]);
        let outcome = scene.deliver(&function);
        assert_eq!(outcome.failed_ids(), ids[1..]);
        assert_eq!(blamed(&outcome), [], "the crash was not seen to repeat");

        assert!(function.invoke("{}", TIMEOUT).error()["errorMessage"].as_str().unwrap().contains("cannot load"));
        std::fs::remove_file(scene.broken_flag()).unwrap();
        assert_eq!(function.invoke(r#"{"return":"mended"}"#, TIMEOUT).response(), "mended");
    }
}

#[test]
fn a_stray_reply_or_an_exit_after_an_error_never_counts_for_the_next_record() {
    let scene = Scene::standard();
    let mut wrapper = command(binary("backstop-wrap"), scene.front.endpoint());
    let function = Function::start(wrapper.arg(fixtures().join("rogue_runtime.py")).env("BACKSTOP_QUICK_RETRIES", "0"));
    let ids = scene.send(["error then exit", "fine", "reply twice", "wrong id", "fine"]);
    let outcome = scene.deliver(&function);
    assert_eq!(
        blamed(&outcome),
        [(ids[0].clone(), "ValidationError".into()), (ids[3].clone(), "Runtime.Unknown".into())]
    );
    assert_eq!(outcome.failed_ids(), [&*ids[3]]);
    // This answer is the stand-in's own, so an extension's call reached it.
    assert_eq!(lines_with(&outcome, "extension")[0]["extension"]["errorMessage"], "the request was refused");
}

#[test]
fn the_runtime_does_not_outlive_the_wrapper() {
    for (language, signal) in
        [(Language::Python, Signal::SIGTERM), (Language::Node, Signal::SIGTERM), (Language::Node, Signal::SIGKILL)]
    {
        let scene = Scene::standard();
        let function = Function::start(&mut scene.unruly(language));
        let runtime = pid(&lines_with(&function.invoke("{}", TIMEOUT), "pid")[0]["pid"]);
        function.thaw();
        kill(Pid::from_raw(function.pid() as i32), signal).unwrap();
        wait_for_death(runtime);
        let Reply::Exited(status) = function.invoke("{}", TIMEOUT).reply else { panic!("the wrapper is running") };
        assert_eq!(status.code(), (signal == Signal::SIGTERM).then_some(143));
    }
}
