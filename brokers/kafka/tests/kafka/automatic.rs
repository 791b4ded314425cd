//! The automatic redrive in a worker of a real group.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use backstop_tests::{free_port, wait_until};

use crate::cluster::Cluster;
use crate::operator::Operator;
use crate::workers::{Group, keyless};

/// It fails for good on each record that has not been redriven.
const HANDLER: &str = r#"read -r body; [ -e "seen-$body" ] && echo "$body" >> handled && exit
touch "seen-$body"; echo '{"type": "NoLedger", "message": "it is not set up"}' >&2; exit 65"#;
const FILTER: &str = "[[redrive]]\nname = 'fixed'\nbody-contains = 'ledger'\naction = 'redrive'";

fn metrics(address: &str) -> std::io::Result<String> {
    let (mut server, mut page) = (TcpStream::connect(address)?, String::new());
    server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    server.read_to_string(&mut page).map(|_| page)
}

#[test]
fn a_new_group_parks_and_then_replays_what_its_filter_chooses_and_counts_it() {
    let (group, operator) = (Group::new(Cluster::shared(), 1), Operator::new());
    let (queue, address) = (group.cluster.url(&group.topics.source, &group.name), format!("127.0.0.1:{}", free_port()));
    group.produce(&["ledger-1", "stock", "ledger-2", "ledger-3"].map(keyless));
    std::fs::write(operator.file("rules.toml"), FILTER).unwrap();
    let mut worker = operator.command(&format!("run {queue} --policy rules.toml --metrics {address} -- sh -c"));
    worker.arg(HANDLER).env("BACKSTOP_AUTO_REDRIVE", "true").env("BACKSTOP_JOURNALS", "journals");
    let log = std::fs::File::create(operator.file("log")).unwrap();
    let _worker =
        Worker(worker.env("BACKSTOP_REDRIVE_INTERVAL", "200ms").stdout(Stdio::null()).stderr(log).spawn().unwrap());

    let read = |name| std::fs::read_to_string(operator.file(name)).unwrap_or_default();
    wait_until("the three are handled", || read("handled").lines().count() == 3);
    let is_the_count = |line: &str| line.starts_with("backstop_redriven_total") && line.ends_with(" 3");
    wait_until("they are counted", || metrics(&address).is_ok_and(|page| page.lines().any(is_the_count)));
    assert_eq!(operator.causes(&queue), ["1 NoLedger: it is not set up"]);
    assert!(!read("log").contains("redrive_failed"), "{}", read("log"));
}

/// It is killed even if the test fails.
struct Worker(std::process::Child);

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
