//! Handlers that are slow, hang or panic.

use backstop_engine::{Reason, Stage};
use backstop_sim::Fault;

use super::rig::{Rig, SECOND};

#[tokio::test(start_paused = true)]
async fn only_unfinished_records_are_reported_and_none_is_blamed() {
    let mut rig = Rig::new("orders", 5);
    rig.settings.concurrency = 1;
    rig.timeout = SECOND.mul_f64(4.5);
    let bodies: Vec<_> = (0..10).map(|n| format!("slow {n}")).collect();
    rig.put(&bodies.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(rig.step().await, bodies[4..]);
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
