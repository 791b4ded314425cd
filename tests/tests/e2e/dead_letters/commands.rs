//! What the commands add to the library: signals, the terminal, exit statuses and text.

use backstop_sqs::RedrivePolicy;
use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use backstop_engine::{Attribute, Content};
use backstop_sim::{Fault, Op, QueueSpec};
use backstop_tests::{Front, binary, command, no_aws, repository, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{Shell, parked};

fn backlog(count: usize) -> (Front, Shell) {
    let front = Front::default();
    let (queue, dlq) = front.sqs().create_with_dlq("orders", 5);
    for number in 0..count {
        front.sqs().put(&dlq, parked(number, &number.to_string(), &queue, "KeyError", "no price")).unwrap();
    }
    let shell = Shell::new(front.endpoint());
    (front, shell)
}

#[test]
fn ctrl_c_leaves_nothing_hidden() {
    for words in ["dlq summary orders", "dlq export orders all.jsonl", "dlq redrive orders --yes --rate 1"] {
        let (front, shell) = backlog(2000);
        front.sqs().inject(|call| (call.op == Op::Receive).then_some(Fault::Slow(Duration::from_millis(400))));
        let child = shell.command(words).stdout(Stdio::piped()).spawn().unwrap();
        wait_until("some are hidden", || front.sqs().depth("orders-dlq").hidden > 0);
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130), "{words}");
        assert!(String::from_utf8_lossy(&output.stdout).contains("Interrupted"), "{words}");
        let (dead, replayed) = (front.sqs().depth("orders-dlq"), front.sqs().depth("orders").total());
        assert_eq!((dead.hidden, dead.visible + replayed), (0, 2000), "{words}");
    }
}

#[test]
fn a_reader_that_goes_away_leaves_nothing_hidden() {
    let (front, shell) = backlog(500);
    let mut child = shell.command("dlq list orders --all").stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(front.sqs().depth("orders-dlq").visible, 500);
}

#[test]
fn after_kill_9_the_same_command_resumes_the_run() {
    let (front, shell) = backlog(400);
    let sqs = front.sqs();
    let mut deletes = 0;
    sqs.inject(move |call| {
        deletes += u32::from(call.op == Op::Delete);
        (call.op == Op::Delete && deletes == 6).then_some(Fault::Hang)
    });
    let mut child = shell.command("dlq redrive orders --yes").spawn().unwrap();
    wait_until("a delete hangs", || sqs.counts().delete >= 6);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(shell.text("dlq audit", 0).contains("running, or killed"));
    assert!(sqs.depth("orders-dlq").hidden > 0);

    sqs.skip(Duration::from_secs(20));
    let report = shell.json("dlq redrive orders --yes --rate unlimited", 0);
    assert_eq!((&report["resumed"], &report["replayed"]), (&json!(true), &json!(400)));
    let replayed = sqs.bodies("orders");
    assert_eq!((replayed.len(), BTreeSet::from_iter(&replayed).len(), sqs.bodies("orders-dlq").len()), (400, 400, 0));
}

#[test]
fn a_change_needs_a_yes_on_a_terminal_or_on_the_command_line() {
    let (front, shell) = backlog(3);
    assert!(shell.text("dlq redrive orders", 1).contains("--yes"));
    assert!(shell.text("dlq delete orders --class permanent --export out.jsonl", 1).contains("--yes"));
    assert!(shell.text("dlq delete orders --export out.jsonl --yes", 1).contains("takes a filter"));
    assert!(shell.text("dlq delete orders --class permanent --yes", 2).contains("--export"));
    assert!(shell.text("dlq redrive orders --error= --yes", 2).contains("blank"));
    assert_eq!(front.sqs().counts().receive, 0);

    for (answer, left) in [("\n", 3), ("y\n", 0)] {
        let mut python = command("python3", front.endpoint());
        python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(binary("backstop"));
        python.args(["dlq", "redrive", "orders"]).env("BACKSTOP_JOURNALS", shell.folder.path());
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(answer.as_bytes()).unwrap();
        let keyboard = child.stdin.take();
        let screen = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        drop(keyboard);
        assert!(screen.contains("Would replay 3 dead letters") && screen.contains("Go ahead?"), "{screen}");
        assert_eq!(front.sqs().depth("orders-dlq").visible, left);
    }
}

#[test]
fn a_confirmed_delete_leaves_what_arrived_while_it_was_asking() {
    let (front, shell) = backlog(3);
    let mut python = command("python3", front.endpoint());
    python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(binary("backstop"));
    python.args("dlq delete orders --class permanent --export out.jsonl --journals .".split(' '));
    let mut child =
        python.current_dir(shell.folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut screen = Vec::new();
    while !screen.ends_with(b"Go ahead?") {
        let mut byte = [0];
        child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
        screen.extend(byte);
    }
    front.sqs().put("orders-dlq", parked(3, "unseen", "", "KeyError", "no price")).unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(b"y\n").unwrap();
    child.wait_with_output().unwrap();
    assert_eq!(front.sqs().bodies("orders-dlq"), ["unseen"]);
}

#[test]
fn a_queue_that_may_be_live_is_not_touched_without_a_flag() {
    let (front, shell) = backlog(0);
    let live = front.sqs().create("payments");
    front.sqs().put(&live, Content::new("live")).unwrap();
    for words in ["dlq summary payments", "dlq delete payments --until 0s --export out.jsonl --yes"] {
        assert!(shell.text(words, 1).contains("--is-dlq"));
    }
    let redrive = Some(RedrivePolicy { target: front.sqs().create("graveyard"), max_receives: 5 });
    front.sqs().create(QueueSpec { redrive, ..QueueSpec::new("refunds") });
    front.sqs().create("retired-dlq");
    let receives_of_live = || front.sqs().peek(&live)[0].delivery.receive_count;
    for name in ["graveyard", "retired-dlq"] {
        shell.text(&format!("dlq summary {name}"), 0);
    }
    front.deny("sqs:ListDeadLetterSourceQueues");
    assert!(shell.text("dlq summary payments", 1).contains("sqs:ListDeadLetterSourceQueues"));
    assert_eq!(receives_of_live(), 0);
    assert_eq!(shell.json("dlq summary payments --is-dlq", 0)["matched"], 1);
}

#[test]
fn a_message_with_no_room_to_name_its_source_goes_to_the_only_one() {
    let (front, shell) = backlog(0);
    let (sqs, full) = (front.sqs(), Content::new("x".repeat(1 << 20)));
    sqs.put("orders-dlq", full.clone()).unwrap();
    sqs.put("orders-dlq", Content::new("a stray")).unwrap();
    assert_eq!(shell.json("dlq redrive orders --yes", 3)["replayed"], 1);
    assert_eq!((sqs.depth("orders").total(), sqs.bodies("orders-dlq")), (1, vec!["a stray".into()]));

    sqs.create(QueueSpec { redrive: sqs.spec("orders").unwrap().redrive, ..QueueSpec::new("refunds") });
    sqs.put("orders-dlq", full).unwrap();
    assert_eq!(shell.json("dlq redrive orders --yes", 3)["replayed"], 0);
}

#[test]
fn escapes_in_bodies_errors_and_contexts_are_shown_as_text() {
    let (front, shell) = backlog(0);
    // SQS refuses ESC itself, but not its eight-bit form, and a context can spell either.
    let (hostile, allowed) = ("\x1b[2J\x07\r\u{9b}31m\u{202e}", "\u{9b}31m\r\u{202e}");
    let mut content = parked(0, &format!("body{allowed}"), hostile, hostile, hostile);
    content.attributes.insert("note".into(), Attribute::text(allowed));
    let spelt = content.attributes["backstop.context"].as_text().unwrap().replace("bad-input", r"\u001b]0;title");
    content.attributes.insert("backstop.context".into(), Attribute::text(spelt));
    front.sqs().put("orders-dlq", content.clone()).unwrap();

    let looks = [("summary orders", 0), ("list orders", 0), ("show orders m-0", 0), ("export orders -", 0)];
    let runs = [("redrive orders --dry-run --messages", 3), ("redrive orders --yes", 3), ("audit --id m-0", 0)];
    for (words, status) in looks.into_iter().chain(runs) {
        for text in ["", " --json"].map(|json| shell.text(&format!("dlq {words}{json}"), status)) {
            assert!(!text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{words}: {text:?}");
        }
    }
    assert!(shell.text("dlq show orders m-0", 0).contains(r"body\u{9b}31m\r\u{202e}"));
    assert_eq!(shell.json("dlq show orders m-0", 0)["body"], content.body.lossy());
}

#[test]
fn a_refusal_names_the_permission_and_the_run_can_go_on_later() {
    let (front, shell) = backlog(20);
    front.deny("sqs:SendMessage");
    let text = shell.text("dlq redrive orders --yes", 1);
    assert!(text.contains("allow sqs:SendMessage") && text.contains("The same command resumes"), "{text}");
    assert_eq!(front.sqs().depth("orders-dlq").visible, 20);
}

#[test]
fn every_command_works_on_an_embedded_queue() {
    let (shell, examples) = (Shell::new(no_aws()), repository().join("examples"));
    let mut run = shell.command("run orders.db --skip-waits --input");
    run.arg(examples.join("orders.jsonl")).arg("--").arg(examples.join("handle-order.sh")).output().unwrap();
    let count = |words: &str| shell.json(&format!("dlq summary {words}"), 0)["matched"].as_u64().unwrap();
    let (all, invalid) = (count("orders.db"), count("orders.db#orders-dlq --error quantity"));
    assert!(invalid > 1 && all > invalid + 1);

    let listed = shell.json("dlq list orders.db --error quantity --limit 1", 0);
    assert_eq!((listed["messages"].as_array().unwrap().len(), &listed["more"]), (1, &json!(true)));
    let id = listed["messages"][0]["id"].as_str().unwrap();
    assert!(shell.text(&format!("dlq show orders.db {id}"), 0).contains("quantity must be at least 1"));
    assert!(shell.text("dlq show orders.db nobody", 1).contains("nobody"));

    shell.text("dlq export orders.db all.jsonl", 0);
    assert!(shell.text("dlq export orders.db all.jsonl", 1).contains("exists"));
    assert_eq!(shell.json("dlq import copy.db all.jsonl", 0)["imported"], all);
    let [copy, original] = ["copy", "orders"].map(|name| shell.json(&format!("dlq show {name}.db {id}"), 0));
    assert_eq!((&copy["context"], &copy["body"]), (&original["context"], &original["body"]));

    let kept = shell.json("dlq redrive orders.db --error quantity --to copy.db --keep --yes", 0);
    assert_eq!((&kept["replayed"], count("orders.db")), (&json!(invalid), all));
    let run = kept["run"].as_str().unwrap();
    assert!(shell.text(&format!("dlq clear copy.db {run} --yes"), 1).contains("was on"));
    shell.text(&format!("dlq clear orders.db {run} --yes"), 0);
    assert_eq!(shell.json("dlq delete orders.db --until 0s --limit 1 --export one.jsonl --yes", 0)["deleted"], 1);
    assert_eq!(shell.json("dlq redrive orders.db --yes", 0)["replayed"], all - invalid - 1);
    assert_eq!((count("orders.db"), shell.json("dlq audit", 0)["runs"].as_array().unwrap().len()), (0, 4));
}
