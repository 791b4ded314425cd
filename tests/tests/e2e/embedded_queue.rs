//! The embedded queue's file: who can read it, who may share it, and what goes wrong with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use backstop_tests::{backstop, binary, no_aws, wait_until};
use serde_json::Value;
use tempfile::TempDir;

const RECORD: &str = r#"echo "$(cat)" >> seen"#;
const NOBODY: u32 = 65534;

/// A folder whose `in.jsonl` holds `message-0`, `message-1` and so on.
struct Folder(TempDir);

impl Folder {
    fn with_messages(count: usize) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.path("in.jsonl"), (0..count).map(|n| format!("message-{n}\n")).collect::<String>()).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, words: &str, script: Option<&str>) -> Command {
        let mut command = backstop(no_aws());
        command.current_dir(self.0.path()).env("XDG_STATE_HOME", self.0.path()).args(words.split(' ')).arg("--json");
        command.args(script.into_iter().flat_map(|script| ["--", "sh", "-c", script]));
        command
    }

    #[track_caller]
    fn json(&self, words: &str, script: Option<&str>, status: i32) -> Value {
        let output = self.command(words, script).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{words}: {output:?}");
        serde_json::from_slice(if status == 1 { &output.stderr } else { &output.stdout }).unwrap()
    }

    /// Starts a run, and waits until it has a message in hand. Its commands end once `go` exists.
    fn start_waiting_run(&self, words: &str) -> Child {
        let script = format!("{RECORD}; until [ -e go ] || [ ! -e in.jsonl ]; do sleep 0.1; done");
        let child = self.command(words, Some(&script)).stdout(Stdio::null()).spawn().unwrap();
        wait_until("a command has started", || self.seen() > 0);
        child
    }

    fn finish(&self, mut run: Child) {
        fs::write(self.path("go"), "").unwrap();
        assert!(run.wait().unwrap().success());
    }

    fn seen(&self) -> usize {
        fs::read_to_string(self.path("seen")).unwrap_or_default().lines().count()
    }

    fn sql(&self, statements: &str) {
        rusqlite::Connection::open(self.path("q.db")).unwrap().execute_batch(statements).unwrap();
    }

    fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }
}

#[test]
fn a_queue_and_its_side_files_are_their_owners_alone() {
    let folder = Folder::with_messages(1);
    let run = folder.start_waiting_run("run q.db -i in.jsonl");
    assert_eq!(["q.db", "q.db-wal", "q.db-shm"].map(|name| folder.mode(name)), [0o600; 3]);
    folder.finish(run);

    for (before, after) in [(0o644, 0o600), (0o660, 0o660)] {
        folder.set_mode("q.db", before);
        folder.json("run q.db", Some("true"), 0);
        assert_eq!(["q.db", "q.db-consumers"].map(|name| folder.mode(name)), [after; 2]);
    }
}

#[test]
fn waits_are_never_skipped_beside_another_consumer() {
    for (first, second) in [(" --skip-waits", " --skip-waits"), ("", " --skip-waits"), (" --skip-waits", "")] {
        let folder = Folder::with_messages(5);
        let run = folder.start_waiting_run(&format!("run q.db -i in.jsonl --visibility 1h{first}"));
        let refusal = folder.json(&format!("run q.db -i in.jsonl{second}"), Some(RECORD), 1);
        assert!(refusal["error"].as_str().unwrap().contains("needs the file to itself"), "{refusal}");
        folder.finish(run);
        assert_eq!(folder.seen(), 5);
    }
}

#[test]
fn an_input_counts_as_loaded_only_while_those_very_messages_are_being_worked_through() {
    let folder = Folder::with_messages(30);
    let loaded = |flags: &str, script, status| {
        let summary = folder.json(&format!("run q.db -i in.jsonl --skip-waits {flags}"), Some(script), status);
        summary["loaded"].as_u64().unwrap()
    };
    // A run that kills itself leaves its input unfinished.
    for flags in ["--attribute tenant=a", "--attribute tenant=b", "--attribute tenant=a", "--group g"] {
        let words = format!("run q.db -i in.jsonl --visibility 1s --concurrency 1 {flags}");
        folder.command(&words, Some("kill -9 $PPID")).output().unwrap();
    }
    assert_eq!((loaded("--attribute tenant=b", RECORD, 0), folder.seen()), (0, 90));

    folder.json("send q.db --body stranger", None, 0);
    assert_eq!(loaded("--attribute tenant=b", "true", 0), 30);
}

#[test]
fn messages_sent_while_the_clock_was_fast_run_at_once() {
    for flags in ["", " --fifo --group g"] {
        let folder = Folder::with_messages(3);
        folder.json(&format!("send q.db in.jsonl{flags}"), None, 0);
        folder.sql(
            "UPDATE messages SET visible_at = visible_at + 3600000; UPDATE contents SET sent_at = sent_at + 3600000",
        );
        let mut run = folder.command("run q.db", Some(RECORD)).stdout(Stdio::null()).spawn().unwrap();
        wait_until("all have run", || folder.seen() == 3);
        assert!(run.wait().unwrap().success());
    }
}

#[test]
fn a_damaged_message_is_set_aside_untouched_and_blocks_no_other() {
    for flags in ["", " --fifo --group g"] {
        let folder = Folder::with_messages(20);
        folder.json(&format!("send q.db in.jsonl{flags}"), None, 0);
        let mut bytes = fs::read(folder.path("q.db")).unwrap();
        let place = bytes.windows(9).position(|window| window == b"message-7").unwrap();
        bytes[place] = 0xFF;
        fs::write(folder.path("q.db"), bytes).unwrap();

        let script = format!(r#"b=$(cat); [ "$b" != message-12 ] || exit 65; echo "$b" | {{ {RECORD}; }}"#);
        let mut run = folder.command("run q.db", Some(&script)).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the rest have run", || folder.seen() == 18);
        run.wait().unwrap();

        let deleted = folder.json("dlq delete q.db --until 0s --export out.jsonl --yes", None, 3);
        let coverage = &deleted["coverage"];
        assert_eq!(
            (&deleted["deleted"], &coverage["gap"], &coverage["unseen"]),
            (&1.into(), &"damaged".into(), &1.into())
        );
        folder.sql(r"UPDATE contents SET body = 'mended' WHERE CAST(body AS BLOB) = CAST(x'FF' || 'essage-7' AS BLOB)");
        assert_eq!(folder.json("dlq redrive q.db --yes", None, 0)["replayed"], 1);
    }
}

#[test]
fn a_read_only_file_can_be_read_and_says_why_it_cannot_be_changed() {
    let folder = Folder::with_messages(2);
    folder.json("run q.db -i in.jsonl", Some("exit 65"), 0);
    // Root may write anywhere, so it hands over to a user who can reach only this copy of the command.
    assert!(Command::new("cp").arg(binary("backstop")).arg(folder.path("backstop")).status().unwrap().success());
    let attempt = |words: &str| {
        let mut command = backstop_tests::command(folder.path("backstop"), no_aws());
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.current_dir(folder.0.path()).args(words.split(' ')).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for (file_mode, folder_mode) in [(0o444, 0o777), (0o444, 0o555), (0o666, 0o555)] {
        folder.set_mode("q.db", file_mode);
        folder.set_mode(".", folder_mode);
        let (summary, send) = (attempt("dlq summary q.db"), attempt("send q.db --body more"));
        folder.set_mode(".", 0o700);
        assert!(summary.contains("2 dead letters") && send.contains("read-only"), "{summary}{send}");
        assert!(!folder.path("q.db-wal").exists());
    }
}

#[test]
fn bytes_nulls_and_keys_can_be_sent_and_are_shown_as_they_are() {
    let folder = Folder::with_messages(0);
    fs::write(folder.path("raw"), b"\xFF\0\n\xFE").unwrap();
    folder.json("send q.db raw --raw --header schema=7", None, 0);
    folder.json("send q.db --null --key k-1", None, 0);
    folder.json("run q.db", Some("cat >> seen; exit 65"), 0);
    assert_eq!(fs::read(folder.path("seen")).unwrap(), b"\xFF\0\n\xFE");

    let exported = folder.json("dlq export q.db out.jsonl", None, 0);
    assert_eq!(folder.json("dlq import copy.db out.jsonl", None, 0)["imported"], exported["exported"]);
    let show = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let mut command = backstop(no_aws());
        command.current_dir(folder.0.path()).args([
            "dlq",
            "show",
            "copy.db",
            record["context"]["id"].as_str().unwrap(),
        ]);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let shown: String = fs::read_to_string(folder.path("out.jsonl")).unwrap().lines().map(show).collect();
    for part in ["not UTF-8, in hexadecimal\n  ff000afe", "schema (String) = 7", "Body: null", "Key           k-1"] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
}

#[test]
fn text_that_sqs_would_refuse_is_refused_by_a_trial_too() {
    let folder = Folder::with_messages(0);
    fs::write(folder.path("in.jsonl"), "bell\x07\n").unwrap();
    for (words, script) in [("send q.db in.jsonl", None), ("run q.db -i in.jsonl", Some("true"))] {
        let refusal = folder.json(words, script, 1);
        assert!(refusal["error"].as_str().unwrap().contains("U+0007"), "{refusal}");
    }
}

#[test]
fn a_url_that_is_mistyped_or_misplaced_keeps_its_password() {
    let folder = Folder::with_messages(0);
    for (words, status) in [("status", 1), ("pause q.db", 2)] {
        let output = folder.command(&format!("{words} ampq://shop:hun/ter2@127.0.0.1/"), None).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{said}");
        assert!(said.contains("shop:***@") && !said.contains("ter2"), "{said}");
    }
}
