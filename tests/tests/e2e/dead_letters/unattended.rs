//! The automatic redrive in `backstop run`, and what a manual one says first.

use std::process::{Child, Stdio};

use backstop_aws::DynamoStore;
use backstop_driver::{Clock, Store};
use backstop_tests::{Front, no_aws, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{Shell, parked};

const RULE: &str = "[[rule]]\nname = 'bug'\nbody-contains = 'order'\nclass = 'permanent'\n";
const FILTER: &str = "[[redrive]]\nname = 'fixed'\nbody-contains = 'ledger'\naction = 'redrive'\n";
/// It fails while the file `bug` exists.
const HANDLER: &str = "read -r body; echo \"$body\" >> calls; ! test -e bug";

struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn write(shell: &Shell, name: &str, text: &str) {
    std::fs::write(shell.folder.path().join(name), text).unwrap();
}

fn read(shell: &Shell, name: &str) -> String {
    std::fs::read_to_string(shell.folder.path().join(name)).unwrap_or_default()
}

/// An embedded queue with three dead letters about stock, and then twelve about a ledger.
fn after_a_bug() -> Shell {
    let shell = Shell::new(no_aws());
    let orders = (0..15).map(|number| format!("order-{number}-{}\n", if number < 3 { "stock" } else { "ledger" }));
    let orders: String = orders.collect();
    for (name, text) in [("orders", &*orders), ("rules.toml", RULE), ("handle.sh", HANDLER), ("bug", "")] {
        write(&shell, name, text);
    }
    shell.text("policy publish rules.toml policy.wasm", 0);
    shell.command("run q.db -i orders --policy policy.wasm --skip-waits -- sh handle.sh").output().unwrap();
    assert_eq!(shell.json("dlq list q.db --all", 0)["messages"].as_array().unwrap().len(), 15);
    write(&shell, "calls", "");
    shell
}

#[test]
fn two_workers_try_a_few_and_after_the_fix_replay_exactly_what_the_published_filter_chooses() {
    let shell = after_a_bug();
    let workers = ["1.log", "2.log"].map(|log| {
        let mut command = shell.command("run q.db --follow --policy policy.wasm -- sh handle.sh");
        command.envs([("BACKSTOP_AUTO_REDRIVE", "true"), ("BACKSTOP_REDRIVE_INTERVAL", "200ms")]);
        let log = std::fs::File::create(shell.folder.path().join(log)).unwrap();
        Worker(command.stdout(Stdio::null()).stderr(log).spawn().unwrap())
    });
    let logs = || read(&shell, "1.log") + &read(&shell, "2.log");
    let publish = |version| {
        write(&shell, "rules.toml", &format!("version = '{version}'\n{RULE}{FILTER}"));
        shell.text("policy publish rules.toml policy.wasm", 0);
    };

    publish(2);
    wait_until("the trial has failed", || logs().contains("redrive_stopped"));
    assert_eq!(read(&shell, "calls").lines().count(), 3);

    std::fs::remove_file(shell.folder.path().join("bug")).unwrap();
    write(&shell, "calls", "");
    publish(3);
    wait_until("the run has finished", || logs().contains("redrive_finished"));
    let calls = read(&shell, "calls");
    assert!(calls.lines().count() == 12 && (3..15).all(|n| calls.contains(&format!("order-{n}-ledger"))), "{calls}");
    assert_eq!(shell.json("dlq list q.db --all", 0)["messages"].as_array().unwrap().len(), 3);
    let audit = shell.json("dlq audit", 0);
    let runs = audit["runs"].as_array().unwrap().iter().map(|run| json!([run["ending"], run["replayed"]]));
    assert_eq!(runs.collect::<Vec<_>>(), [json!(["coming-back", 3]), json!(["finished", 12])]);

    for mut worker in workers {
        kill(Pid::from_raw(worker.0.id() as i32), Signal::SIGTERM).unwrap();
        assert!(worker.0.wait().unwrap().success());
    }
    assert!(!logs().contains("redrive_failed"), "{}", logs());
}

#[test]
fn a_dry_run_lists_the_chosen_messages_first() {
    let shell = after_a_bug();
    write(&shell, "filter.toml", FILTER);
    let preview = shell.json("dlq redrive q.db --policy filter.toml --dry-run --messages", 0);
    let fates: Vec<_> = preview["messages"].as_array().unwrap().iter().map(|message| &message["fate"]).collect();
    assert_eq!(fates, [["replayed"; 12].as_slice(), &["stayed"; 3]].concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redrive_says_when_its_consumer_is_in_an_outage() {
    let front = Front::default();
    front.create_table();
    let (queue, dlq) = front.sqs().create_with_dlq("orders", 5);
    front.sqs().put(&dlq, parked(0, "order", &queue, "TimeoutError", "timed out")).unwrap();
    let shell = Shell::new(front.endpoint());
    let warnings = |words: &str| {
        let output = shell.command(words).env("BACKSTOP_STATE_TABLE", "state").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(warnings("dlq redrive orders --dry-run"), "");

    let now = Clock::default().now();
    let guard = json!({ "v": 1, "breaker": { "outage": { "since": now, "holds_fresh": true, "next_probe": now } } });
    let (table, key) = (DynamoStore::new(front.aws(), "state"), format!("guard#{queue}"));
    assert!(table.compare_and_swap(&key, None, Some(&guard.to_string()), None).await.unwrap());
    for words in ["dlq redrive orders --dry-run", "dlq redrive orders-dlq --yes"] {
        let said = warnings(words);
        assert!(said.contains("consumer of orders is in an outage") && said.contains("open since"), "{said}");
    }
}
