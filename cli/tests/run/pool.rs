//! `--lambda` with several runtimes.

use std::collections::HashSet;

use backstop_tests::wait_until;
use nix::sys::signal::Signal;

use crate::rig::{Folder, figures, numbers};

const HANDLER: &str = r#"
import os, time

calls = 0

def runtimes():
    with open("pids") as pids:
        return len(set(pids))

def handler(event, context):
    global calls
    calls += 1
    with open("pids", "a") as pids:
        print(os.getpid(), file=pids)
    while runtimes() < int(os.environ["TOGETHER"]):
        time.sleep(0.05)
    bodies = [record["body"] for record in event["Records"]]
    if "poison" in bodies or ("frail" in bodies and calls > 1):
        os._exit(1)
"#;

fn folder(input: String) -> Folder {
    let folder = Folder::with_input(input);
    folder.write("app.py", HANDLER);
    folder
}

fn runtimes(folder: &Folder) -> HashSet<String> {
    folder.read("pids").lines().map(Into::into).collect()
}

#[test]
fn runtimes_start_as_they_are_needed_up_to_the_concurrency() {
    for (messages, flags, expected) in [(40, "", 3), (40, "--batch-size 4", 3), (1, "", 1)] {
        let folder = folder(numbers(messages));
        let mut trial = folder.trial(&format!("--lambda app.handler --concurrency 3 {flags}"));
        assert_eq!(folder.start(trial.env("TOGETHER", expected.to_string())).summary()["handled"], messages);
        assert_eq!(runtimes(&folder).len(), expected);
    }
}

#[test]
fn a_crash_is_blamed_only_when_it_repeats_in_a_fresh_process() {
    let folder = folder(format!("{}{}poison\n", numbers(20), "frail\n".repeat(6)));
    let mut trial = folder.trial("--lambda app.handler --concurrency 3");
    let summary = folder.start(trial.envs([("TOGETHER", "3"), ("BACKSTOP_MAX_ATTEMPTS", "1")])).summary();
    assert_eq!(figures(&summary, ["handled", "parked"]), [26, 1]);
    assert_eq!(folder.messages("q-dlq")[0].content.body, "poison");
}

#[cfg(target_os = "linux")]
#[test]
fn no_runtime_outlives_a_second_signal_or_a_kill() {
    for last in [Signal::SIGTERM, Signal::SIGKILL] {
        let folder = folder(numbers(9));
        let mut worker = folder.start(folder.trial("--lambda app.handler --concurrency 3").env("TOGETHER", "99"));
        wait_until("three are running", || runtimes(&folder).len() == 3);
        worker.signal(Signal::SIGTERM);
        wait_until("it is stopping", || folder.read("log").contains("Stopping"));
        worker.signal(last);
        worker.status();
        // A process that has ended has no command line, even before it is reaped.
        let has_ended = |pid: &String| std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
        wait_until("all have ended", || runtimes(&folder).iter().all(has_ended));
    }
}
