//! `backstop run` and `backstop send`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use backstop_embedded::Embedded;
use backstop_engine::Content;
use backstop_sim::{Op, QueueSpec};
use backstop_tests::{Front, backstop, no_aws, repository, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn with_input(input: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in.jsonl"), input).unwrap();
        Self(folder)
    }

    fn command(&self, endpoint: &str, words: &str, script: &str) -> Command {
        let mut command = backstop(endpoint);
        command.current_dir(self.0.path()).args(words.split(' ')).args(["--json", "--", "sh", "-c", script]);
        command
    }

    fn trial(&self, flags: &str, script: &str) -> Output {
        self.command(no_aws(), format!("run q.db -i in.jsonl --skip-waits {flags}").trim(), script).output().unwrap()
    }

    fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    fn bodies(&self, queue: &str) -> Vec<String> {
        let (page, _) = Embedded::open(&self.0.path().join("q.db")).unwrap().browse(queue, 0).unwrap();
        page.into_iter().map(|delivery| delivery.content.body.to_string()).collect()
    }
}

fn summary(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn numbers(count: usize) -> String {
    (0..count).map(|n| format!("{n}\n")).collect()
}

const RECORD: &str = r#"echo "$(cat)" >> seen"#;

#[test]
fn the_readme_example_handles_retries_and_parks() {
    let (folder, examples) = (Folder::with_input(""), repository().join("examples"));
    let mut command = backstop(no_aws());
    command
        .current_dir(folder.0.path())
        .args(["run", "q.db", "--skip-waits", "--input"])
        .arg(examples.join("orders.jsonl"));
    let output = command.arg("--").arg(examples.join("handle-order.sh")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    for expected in ["35 handled (7 after a retry)", "1 exhausted, 4 permanent", "throttled", "5 dead letters in q-dlq"]
    {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn files_as_people_save_them_give_the_same_messages() {
    let folder = Folder::with_input("\u{FEFF}{\"a\":1}\r\n\r\n  \n{\"a\":\"é\"}");
    assert_eq!(summary(&folder.trial("--concurrency 1", RECORD))["handled"], 2);
    assert_eq!(folder.lines("seen"), [r#"{"a":1}"#, r#"{"a":"é"}"#]);
}

#[test]
fn a_bad_file_names_its_fault_and_loads_nothing() {
    let long = format!("1\n{}\n", "x".repeat((1 << 20) + 1));
    let files: [(&[u8], &str); 4] = [
        (b"1\n\xff\n", "line 2: this is not UTF-8"),
        (b"1\n\x07\n", "U+0007"),
        (b"[\n{}\n]\n", "jq -c"),
        (long.as_bytes(), "line 2"),
    ];
    for (input, fault) in files {
        let folder = Folder::with_input(input);
        let output = folder.trial("", RECORD);
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(fault),
            "{output:?}"
        );
        assert!(folder.bodies("q").is_empty());
    }
}

#[test]
fn a_missing_command_or_a_foreign_file_is_refused_at_once() {
    let folder = Folder::with_input("1\n");
    let output = backstop(no_aws())
        .current_dir(folder.0.path())
        .args(["run", "-i", "in.jsonl", "--", "./absent"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot run ./absent"));

    std::fs::write(folder.0.path().join("q.db"), "precious notes, and no database").unwrap();
    assert_eq!(folder.trial("", "true").status.code(), Some(1));
    assert_eq!(folder.lines("q.db"), ["precious notes, and no database"]);
}

#[test]
fn a_mistyped_queue_is_an_error_and_a_rules_file_is_a_policy() {
    let folder = Folder::with_input("1\n");
    assert_eq!(folder.command(no_aws(), "run typo.db", "true").output().unwrap().status.code(), Some(1));

    let rules = "[[rule]]\nname = \"ledger\"\nerror-type = \"LedgerError\"\nclass = \"permanent\"\n";
    std::fs::write(folder.0.path().join("rules.toml"), rules).unwrap();
    let output = folder.trial("--policy rules.toml", "echo 'LedgerError: closed' >&2; exit 1");
    assert_eq!(summary(&output)["rules"][0]["rule"], "ledger");
}

#[test]
fn a_hung_command_is_killed_and_a_flood_of_stderr_is_survived() {
    let folder = Folder::with_input("hang\nflood\n");
    let script = r#"case $(cat) in hang) sleep 600;; *) head -c 3000000 /dev/zero >&2; exit 65;; esac"#;
    let output = folder
        .command(no_aws(), "run q.db -i in.jsonl --skip-waits --timeout 2s", script)
        .env("BACKSTOP_MAX_ATTEMPTS", "1")
        .output();
    assert_eq!(summary(&output.unwrap())["parked_by_reason"], json!({ "ceiling": 1, "permanent": 1 }));
}

#[test]
fn a_fifo_trial_keeps_each_groups_order_through_retries() {
    let input: String = (0..60).map(|n| format!("{{\"g\":{},\"n\":{}}}\n", n % 3, 100 + n)).collect();
    let folder = Folder::with_input(input);
    let script = r#"b=$(cat); case $b in *7}) [ -e "$b" ] || { : > "$b"; exit 75; };; esac; echo "$b" >> seen"#;
    assert_eq!(summary(&folder.trial("--fifo --group-by g", script))["handled"], 60);
    for group in 0..3 {
        let of_group: Vec<_> =
            folder.lines("seen").into_iter().filter(|line| line.starts_with(&format!("{{\"g\":{group}"))).collect();
        assert!(of_group.len() == 20 && of_group.is_sorted(), "{of_group:?}");
    }
}

#[test]
fn a_trial_in_which_everything_fails_parks_nothing_and_a_later_one_finishes() {
    let folder = Folder::with_input(numbers(200));
    let output = folder.trial("", "echo 'connection refused' >&2; exit 1");
    let failed = summary(&output);
    assert_eq!((output.status.code(), &failed["parked"], &failed["left_on_queue"]), (Some(3), &json!(0), &json!(200)));
    let resumed = summary(&folder.trial("", "true"));
    assert_eq!((&resumed["loaded"], &resumed["handled"]), (&json!(0), &json!(200)));
}

#[test]
fn kill_9_at_any_moment_loses_nothing() {
    let folder = Folder::with_input(numbers(400));
    let script =
        r#"n=$(cat); case $n in *13) exit 65;; *7) [ "$BACKSTOP_ATTEMPT" -gt 1 ] || exit 75;; esac; echo "$n" >> seen"#;
    for round in 0..12 {
        let mut child = folder
            .command(no_aws(), "run q.db -i in.jsonl --skip-waits", script)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(5 + round * 15));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(summary(&folder.trial("", script))["left_on_queue"], 0);
    let accounted: BTreeSet<_> = folder.lines("seen").into_iter().chain(folder.bodies("q-dlq")).collect();
    assert_eq!(accounted, numbers(400).lines().map(Into::into).collect());
}

#[test]
fn a_version_1_queue_file_still_opens() {
    let folder = Folder::with_input("");
    let sql = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/embedded-v1.sql")).unwrap();
    rusqlite::Connection::open(folder.0.path().join("q.db")).unwrap().execute_batch(&sql).unwrap();
    let output = folder.trial("", r#"echo "$(cat) $BACKSTOP_GROUP $BACKSTOP_ATTRIBUTES" >> seen"#);
    assert_eq!(summary(&output)["handled"], 2);
    let attributes = r#"{"tenant":{"type":"String","text":"acme"}}"#;
    assert_eq!(folder.lines("seen"), [format!("first g {attributes}"), format!("second g {attributes}")]);
}

#[test]
fn a_worker_on_sqs_renews_its_lease_and_stops_cleanly() {
    let (front, folder) = (Front::default(), Folder::with_input(""));
    let (queue, _) =
        front.sqs().create_with_dlq(QueueSpec { visibility: Duration::from_secs(3), ..QueueSpec::new("orders") }, 5);
    front.sqs().put(&queue, Content::new("long")).unwrap();
    let script = format!("{RECORD}; until [ -e go ]; do sleep 0.1; done");
    let worker = folder
        .command(front.endpoint(), "run orders", &script)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    wait_until("the first lease would have run out", || {
        front.sqs().calls().iter().filter(|call| call.op == Op::Hide).count() >= 4
    });
    kill(Pid::from_raw(worker.id() as i32), Signal::SIGTERM).unwrap();
    std::fs::write(folder.0.path().join("go"), "").unwrap();
    let output = worker.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!((folder.lines("seen"), front.sqs().depth(&queue).total()), (vec!["long".into()], 0));
}

#[test]
fn send_and_run_work_on_a_fifo_queue_in_sqs() {
    let (front, folder) = (Front::default(), Folder::with_input(numbers(25) + "24\n"));
    let (queue, dlq) = front.sqs().create_with_dlq("orders.fifo", 5);
    let send = |flags: &[&str]| {
        backstop(front.endpoint())
            .current_dir(folder.0.path())
            .args(["send", &queue, "in.jsonl"])
            .args(flags)
            .output()
            .unwrap()
    };
    assert!(String::from_utf8_lossy(&send(&[]).stderr).contains("--group"));
    assert!(send(&["--group", "g"]).status.success());

    let script = r#"n=$(cat); [ "$n" != 3 ] || exit 65; echo "$n" >> seen"#;
    let output =
        folder.command(front.endpoint(), &format!("run {} --until-empty", front.url(&queue)), script).output().unwrap();
    assert_eq!((&summary(&output)["handled"], front.sqs().bodies(&dlq)), (&json!(25), vec!["3".into()]));
    assert!(folder.lines("seen").iter().map(|n| n.parse::<u32>().unwrap()).is_sorted());
}
