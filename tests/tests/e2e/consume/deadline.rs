//! Handlers that are slow, hang, block or panic.

use std::sync::Arc;
use std::sync::mpsc::channel;

use backstop_engine::{Arrival, Content, Job, Outcome, Reason, Stage};
use backstop_host::Policy;
use backstop_queue::{Allowance, Driver};
use backstop_sim::{Fault, Sqs};
use parking_lot::Mutex;

use super::rig::{Rig, SECOND};

#[tokio::test(start_paused = true)]
async fn only_unfinished_records_are_reported_and_none_is_blamed() {
    let mut rig = Rig::new("orders", 5);
    rig.settings.concurrency = 1;
    rig.timeout = SECOND.mul_f64(4.5);
    let bodies: Vec<_> = (0..10).map(|n| format!("slow {n}")).collect();
    rig.put(&bodies.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(rig.step().await, bodies[3..]);
    assert_eq!(rig.sqs.counts().hide + rig.sqs.counts().send, 0);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_record_on_its_last_receive_is_copied() {
    let mut rig = Rig::new("orders", 1);
    rig.settings.concurrency = 1;
    rig.timeout = 3 * SECOND;
    rig.put(&["slow 1", "slow 2", "slow 3", "slow 4", "slow 5"]);
    rig.drain().await;
    assert!(rig.dead_letters().is_empty());
    assert!(rig.calls().contains(&"slow 5".into()));
}

#[tokio::test(start_paused = true)]
async fn records_run_concurrently_up_to_the_limit() {
    let mut rig = Rig::new("orders", 5);
    rig.put(&["slow"; 30]);
    let start = tokio::time::Instant::now();
    assert!(rig.step().await.is_empty());
    assert_eq!(start.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_hang_or_a_panic_fails_only_its_record_and_ends_in_a_dead_letter() {
    let mut rig = Rig::new("orders", 5);
    rig.settings.guard.enabled = false;
    rig.put(&["hang", "panic", "fine", "slow"]);
    assert_eq!(rig.step().await, ["hang", "panic"]);
    rig.drain().await;
    let ends: Vec<_> = rig
        .dead_letters()
        .into_iter()
        .map(|letter| letter.context.unwrap())
        .map(|c| (c.error.unwrap().stage, c.reason))
        .collect();
    assert_eq!(ends, [(Stage::Crash, Some(Reason::Exhausted)), (Stage::Timeout, Some(Reason::Exhausted))]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_timeout_frees_the_lane() {
    let mut rig = Rig::new("orders", 5);
    rig.settings.concurrency = 1;
    rig.settings.handler_timeout = Some(2 * SECOND);
    rig.put(&["hang", "slow", "fine"]);
    assert_eq!(rig.step().await, ["hang"]);
}

#[tokio::test(start_paused = true)]
async fn the_reply_is_in_time_when_sqs_never_answers() {
    let mut rig = Rig::new("orders", 1);
    rig.timeout = 3 * SECOND;
    rig.sqs.inject(|_| Some(Fault::Hang));
    rig.put(&["hang", "poison", "flaky", "fine"]);
    assert_eq!(rig.step().await, ["hang", "poison", "flaky"]);
}

#[tokio::test]
async fn handlers_that_block_their_threads_stop_no_other() {
    let sqs = Sqs::default();
    let (queue, _) = sqs.create_with_dlq("orders", 5);
    for body in ["block", "block", "block", "fine"] {
        sqs.put(&queue, Content::new(body)).unwrap();
    }
    let (_release, gate) = channel::<()>();
    let gate = Arc::new(Mutex::new(gate));
    let handler = Arc::new(move |job: Job| {
        if job.message.body() == "block" {
            gate.lock().recv().ok();
        }
        async { Ok(()) }
    });
    let driver = Driver::builder(Arc::new(sqs.clone()), Arc::new(Policy::stock().unwrap())).own_threads().build();
    let arrival = Arrival { deliveries: sqs.take(&queue, 10), queue: queue.into(), fifo: false };
    let report = driver.process(arrival, handler, Allowance::Until(driver.clock().now() + 3 * SECOND)).await;

    let (blocked, fine) = report.decisions.split_at(3);
    assert!(blocked.iter().all(|decision| decision.judgement.as_ref().unwrap().failure.stage == Stage::Timeout));
    assert_eq!(fine[0].outcome, Outcome::Handled);
}
