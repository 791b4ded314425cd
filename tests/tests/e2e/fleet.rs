//! Outages and poison on a fleet of real function processes, with default settings and a clock that skips.

use std::collections::{BTreeSet, HashSet};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{Content, Delivery, Timestamp};
use backstop_sim::{QueueSpec, Sqs};
use backstop_tests::{Dial, Front, Function, Mapping, Reply, SkippingClock, backstop, command, example, sqs_event};
use serde_json::{Value, json};
use tempfile::TempDir;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const TIMEOUT: Duration = Duration::from_secs(30);

/// Instances take batches in turn, and all that have one run at once.
struct Fleet {
    clock: SkippingClock,
    start: Timestamp,
    front: Front,
    queue: String,
    dlq: String,
    folder: TempDir,
    has_table: bool,
    instances: Vec<Option<(Function, Arc<Dial>)>>,
    turn: usize,
    /// The ids of the messages that the breaker has held.
    held: BTreeSet<String>,
    /// The poller's batching window.
    step: Duration,
}

impl Fleet {
    fn new(instances: usize, has_table: bool, max_receives: u32) -> Self {
        let clock = SkippingClock::default();
        let front = Front::start(&Sqs::new(clock.clock()));
        front.sqs().stop_logging();
        let (queue, dlq) = front
            .sqs()
            .create_with_dlq(QueueSpec { visibility: TIMEOUT * 6, ..QueueSpec::new("orders") }, max_receives);
        front.map(Mapping::new(&queue));
        front.create_table();
        let (folder, instances) = (TempDir::new().unwrap(), (0..instances).map(|_| None).collect());
        std::fs::write(folder.path().join("down"), "").unwrap();
        Self {
            start: clock.now(),
            clock,
            front,
            queue,
            dlq,
            folder,
            has_table,
            instances,
            turn: 0,
            held: BTreeSet::new(),
            step: 10 * SECOND,
        }
    }

    /// An order that fails like this until the outage [ends](Self::mend).
    fn hit(&self, error_type: &str, message: &str) -> Value {
        json!({ "id": "hit", "fail": { "type": error_type, "message": message }, "while": self.folder.path().join("down") })
    }

    fn mend(&self) {
        std::fs::remove_file(self.folder.path().join("down")).unwrap();
    }

    fn send(&self, count: usize, body: &Value) -> Vec<String> {
        (0..count).map(|_| self.front.sqs().put(&self.queue, Content::new(body.to_string())).unwrap()).collect()
    }

    fn calls(&self, id: &str) -> usize {
        std::fs::read_to_string(self.folder.path().join("calls")).unwrap().lines().filter(|line| *line == id).count()
    }

    fn parked(&self) -> u64 {
        self.front.sqs().depth(&self.dlq).total()
    }

    fn queued(&self) -> u64 {
        self.front.sqs().depth(&self.queue).total()
    }

    /// Plays on until `elapsed` after the start.
    fn run_until(&mut self, elapsed: Duration) {
        let end = self.start + elapsed;
        while self.clock.now() < end {
            while self.deliver_to_all() {}
            let next =
                self.front.sqs().ready_in(&self.queue).map_or(end, |wait| self.clock.now() + wait.max(self.step));
            self.clock.skip_to(next.min(end));
        }
    }

    /// Returns whether there was anything to deliver.
    fn deliver_to_all(&mut self) -> bool {
        let batches =
            std::iter::repeat_with(|| self.front.sqs().take(&self.queue, 10)).take_while(|batch| !batch.is_empty());
        let batches: Vec<_> = batches.take(self.instances.len()).collect();
        let places: Vec<_> = (self.turn..self.turn + batches.len()).map(|turn| turn % self.instances.len()).collect();
        self.turn += batches.len();
        for &place in &places {
            if self.instances[place].is_none() {
                self.instances[place] = Some(self.start_instance());
            }
        }
        let (this, mut held) = (&*self, Vec::new());
        // A few at a time, so that no call to the table times out for want of a core.
        for wave in places.iter().zip(&batches).collect::<Vec<_>>().chunks(8) {
            std::thread::scope(|scope| {
                let running: Vec<_> =
                    wave.iter().map(|(place, batch)| scope.spawn(|| this.deliver(**place, batch))).collect();
                held.extend(running.into_iter().flat_map(|invocation| invocation.join().unwrap()));
            });
        }
        self.held.extend(held);
        !batches.is_empty()
    }

    fn start_instance(&self) -> (Function, Arc<Dial>) {
        let mut function = command(example("scripted"), self.front.endpoint());
        function
            .env("SCRIPTED_LOG", self.folder.path().join("calls"))
            .envs(self.has_table.then_some(("BACKSTOP_STATE_TABLE", "state")));
        // Only the date skips. Timers keep real time.
        let dial = self.clock.attach(&mut function, "no program");
        (Function::start(&mut function), dial)
    }

    /// Returns the ids that the breaker held.
    fn deliver(&self, place: usize, batch: &[Delivery]) -> Vec<String> {
        let (function, _) = self.instances[place].as_ref().unwrap();
        let deadline = (self.clock.now() + TIMEOUT).as_millis().to_string();
        let event = sqs_event(&self.queue, batch).to_string();
        let outcome = function.invoke_with_headers(event, 2 * TIMEOUT, &[("lambda-runtime-deadline-ms", &deadline)]);
        if let Reply::Response(_) = outcome.reply {
            let failed: HashSet<_> = outcome.failed_ids().into_iter().collect();
            for delivery in batch.iter().filter(|delivery| !failed.contains(&delivery.id)) {
                self.front.sqs().remove(&self.queue, &delivery.receipt).unwrap();
            }
        } else {
            assert!(outcome.error()["errorType"].as_str().unwrap().starts_with("Backstop."), "{outcome:?}");
        }
        let holds = outcome.json_logs().into_iter().filter(|line| line["reason"] == "breaker");
        holds.map(|line| line["id"].as_str().unwrap().to_owned()).collect()
    }
}

fn healthy() -> Value {
    json!({ "id": "healthy" })
}

/// It lasts ten minutes, or thirty with `FULL_SIZE` set.
#[test]
fn a_bad_deploy_parks_few() {
    for (instances, has_table, most) in [(100, true, 40), (20, false, 100)] {
        let mut fleet = Fleet::new(instances, has_table, 5);
        fleet.send(1000, &fleet.hit("ValidationError", "the field total is missing"));
        fleet.run_until(if is_full_size() { 30 * MINUTE } else { 10 * MINUTE });
        println!("{instances} instances: {} parked, {} calls", fleet.parked(), fleet.calls("hit"));
        assert!((1..=most).contains(&fleet.parked()) && fleet.parked() + fleet.queued() == 1000);
    }
}

fn is_full_size() -> bool {
    std::env::var_os("FULL_SIZE").is_some()
}

/// 180 messages on 20 instances, or 5,000 on 100 with `FULL_SIZE` set.
#[test]
fn three_hours_of_outage_cost_few_calls_and_no_dead_letter() {
    let (instances, each_minute) = if is_full_size() { (100, 28) } else { (20, 1) };
    let mut fleet = Fleet { step: 30 * SECOND, ..Fleet::new(instances, true, 20) };
    for minute in 1..=180 {
        fleet.send(each_minute, &fleet.hit("ConnectionRefusedError", "connection refused"));
        fleet.run_until(minute * MINUTE);
    }
    let calls = fleet.calls("hit");
    fleet.mend();
    fleet.run_until(195 * MINUTE);
    println!("{calls} calls");
    assert_eq!((fleet.parked(), fleet.queued(), calls <= 1000), (0, 0, true), "{calls} calls");
}

/// 200 messages, or 1,000 with `FULL_SIZE` set.
#[test]
fn half_an_hour_of_outage_is_recovered_from_in_five_minutes() {
    let mut fleet = Fleet::new(1, true, 5);
    fleet.send(if is_full_size() { 1000 } else { 200 }, &fleet.hit("ConnectionRefusedError", "connection refused"));
    fleet.run_until(30 * MINUTE);
    let calls = fleet.calls("hit");
    fleet.mend();
    fleet.run_until(35 * MINUTE);
    println!("{calls} calls");
    assert_eq!((fleet.parked(), fleet.queued(), calls <= 250), (0, 0, true), "{calls} calls");
}

#[test]
fn a_partial_outage_parks_few_and_holds_nothing_healthy() {
    for (error_type, message) in [("HTTPError", "403 Client Error: Forbidden"), ("TimeoutError", "timed out")] {
        let mut fleet = Fleet { step: 20 * SECOND, ..Fleet::new(5, true, 5) };
        let mut healthy_ids = Vec::new();
        for round in 1..=46 {
            healthy_ids.extend(fleet.send(7, &healthy()));
            fleet.send(3, &fleet.hit(error_type, message));
            fleet.run_until(round * 39 * SECOND);
        }
        fleet.mend();
        fleet.run_until(60 * MINUTE);
        println!("{error_type}: {} parked", fleet.parked());
        assert!(fleet.parked() <= 10 && fleet.queued() == 0 && healthy_ids.iter().all(|id| !fleet.held.contains(id)));
    }
}

#[test]
fn the_retries_of_a_few_unknown_failures_stop_nothing() {
    let mut fleet = Fleet::new(3, true, 5);
    for _ in 0..20 {
        fleet.send(24, &healthy());
        fleet.send(1, &fleet.hit("KeyError", "'discount'"));
    }
    fleet.run_until(2 * MINUTE);
    fleet.send(50, &healthy());
    fleet.run_until(2 * MINUTE + SECOND);
    assert_eq!(fleet.calls("healthy"), 530);
    fleet.run_until(60 * MINUTE);
    assert_eq!((fleet.parked(), fleet.queued(), fleet.held.len()), (20, 0, 0));
}

#[test]
fn poison_ahead_delays_nothing_and_is_parked_within_the_hour() {
    for (instances, has_table) in [(1, false), (10, true)] {
        let mut fleet = Fleet::new(instances, has_table, 5);
        fleet.send(100, &fleet.hit("ValidationError", "quantity must be positive"));
        fleet.send(300, &healthy());
        fleet.run_until(2 * MINUTE);
        assert_eq!(fleet.calls("healthy"), 300);
        fleet.run_until(60 * MINUTE);
        println!("{instances} instances: {} calls", fleet.calls("hit"));
        assert_eq!((fleet.parked(), fleet.calls("hit") <= 300), (100, true));
    }
}

#[test]
fn workers_share_one_guard_and_status_shows_it() {
    let front = Front::start(&Sqs::new(SkippingClock::default().clock()));
    let (queue, _) = front.sqs().create_with_dlq(QueueSpec::new("orders"), 5);
    front.create_table();
    for number in 0..40 {
        front.sqs().put(&queue, Content::new(number.to_string())).unwrap();
    }
    let run = |arguments: &[&str]| {
        let mut command = backstop(front.endpoint());
        command.env("BACKSTOP_STATE_TABLE", "state").args(arguments);
        command
    };
    let status = || run(&["status", "orders"]).output().unwrap();
    assert_eq!(status().status.code(), Some(0));

    let refuse = "echo 'ConnectionRefusedError: the ledger is down' >&2; exit 1";
    let mut worker = run(&["run", "orders", "--", "sh", "-c", refuse]).stderr(Stdio::null()).spawn().unwrap();
    let shown = (0..600).map(|_| status()).find(|shown| {
        std::thread::sleep(SECOND / 10);
        String::from_utf8_lossy(&shown.stdout).contains("The breaker has been open since")
    });
    worker.kill().unwrap();
    worker.wait().unwrap();
    let shown = shown.expect("the worker never stored its open breaker");
    assert_eq!(shown.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&shown.stdout).contains("ConnectionRefusedError"), "{shown:?}");
}
