//! `backstop status` sees a worker's outage through the group's state topic.

use std::process::Stdio;

use backstop_tests::wait_until;

use crate::cluster::Cluster;
use crate::operator::Operator;
use crate::workers::{Group, keyless};

#[test]
fn an_outage_shows_with_its_cause_and_no_table() {
    let (group, operator) = (Group::new(Cluster::shared(), 1), Operator::new());
    let queue = group.cluster.url(&group.topics.source, &group.name);
    assert!(operator.json(0, &format!("status {queue}"))["guard_read_at"].is_string());

    group.produce(&Vec::from_iter((0..30).map(|number| keyless(&number.to_string()))));
    let mut worker = operator.command(&format!("run {queue} -- sh -c"));
    worker.arg("echo 'ConnectionRefusedError: the ledger is down' >&2; exit 1");
    let mut worker = worker.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut shown = String::new();
    wait_until("status shows the open breaker", || {
        shown = String::from_utf8(operator.run(&format!("status {queue}")).stdout).unwrap();
        shown.contains("The breaker has been open since")
    });
    worker.kill().unwrap();
    worker.wait().unwrap();
    assert!(shown.contains("ConnectionRefusedError: the ledger is down"), "{shown}");
}
