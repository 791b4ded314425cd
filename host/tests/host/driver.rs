//! Misbehaving policies under the real driver: every message ends handled, parked or still queued.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Allowance, Driver, Report};
use backstop_engine::{Arrival, Content, Failure, Job};
use backstop_host::LivePolicy;
use backstop_sim::Sqs;

use crate::components::{self, TRIGGER, misbehaving};
use crate::support::{Hands, at, denied_aws};

struct Ending {
    report: Report,
    queued: Vec<String>,
    parked: Vec<String>,
}

impl Ending {
    fn fault_on(&self, body: &str) -> &str {
        let decision = self.report.decisions.iter().find(|decision| decision.message.body() == body).unwrap();
        decision.judgement.as_ref().unwrap().fault.as_deref().unwrap()
    }
}

/// Runs one batch under `wasm`. The handler accepts `fine`, and fails with any other body as the error type.
async fn consume(wasm: &[u8], bodies: &[&str]) -> Ending {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, wasm).unwrap();
    let policy = LivePolicy::new(Hands::default().settings(at(file.path())), denied_aws());

    let sqs = Sqs::default();
    let (queue, dlq) = sqs.create_with_dlq("orders", 10);
    for body in bodies {
        sqs.put(&queue, Content::new(*body)).unwrap();
    }
    let driver = Driver::builder(Arc::new(sqs.clone()), Arc::new(policy)).build();
    let handler = Arc::new(|job: Job| async move {
        if job.message.body() == "fine" { Ok(()) } else { Err(Failure::new(job.message.body(), "it failed")) }
    });
    let arrival = Arrival { queue: queue.as_str().into(), fifo: false, deliveries: sqs.take(&queue, 10) };
    let report = driver.process(arrival, handler, Allowance::Until(sqs.clock().now() + Duration::from_mins(10))).await;
    driver.acknowledge(&queue, &report, Duration::from_secs(60)).await;

    let mut queued = sqs.bodies(&queue);
    queued.sort();
    Ending { report, queued, parked: sqs.bodies(&dlq) }
}

#[tokio::test]
async fn a_fault_leaves_its_own_message_queued_and_spares_the_rest() {
    for (vice, words) in components::vices() {
        let ending = consume(&misbehaving(&vice), &[TRIGGER, "fine", "Poison"]).await;
        assert_eq!(ending.queued, [TRIGGER], "with {vice}");
        assert_eq!(ending.parked, ["Poison"], "with {vice}");
        assert!(ending.fault_on(TRIGGER).contains(words), "{}", ending.fault_on(TRIGGER));
    }
}

#[tokio::test]
async fn with_a_policy_that_cannot_load_every_failure_stays_queued() {
    let unfit = [
        (components::with_classify(components::TRAP), "on a trial with a timeout"),
        (components::repairing_with("{}", 2), "does not export classify"),
    ];
    for (wasm, words) in components::unloadable().into_iter().chain(unfit) {
        // The stock rules would park a ValidationError, and must not stand in unasked.
        let ending = consume(&wasm, &["ValidationError", "fine", TRIGGER]).await;
        assert_eq!(ending.queued, [TRIGGER, "ValidationError"], "when {words}");
        assert!(ending.parked.is_empty());
        assert!(ending.fault_on(TRIGGER).contains(words), "{}", ending.fault_on(TRIGGER));
        assert_eq!(ending.report.policy_news.failed_loads, 1);
    }
}

#[tokio::test]
async fn a_hog_is_run_only_a_few_times_in_a_batch() {
    let ending = consume(&misbehaving(components::MEMORY_HOG), &[TRIGGER; 10]).await;
    let faults = ending.report.decisions.iter().filter_map(|decision| decision.judgement.as_ref()?.fault.as_ref());
    assert_eq!(faults.filter(|fault| fault.contains("not asked again")).count(), 7);
    assert_eq!(ending.queued.len(), 10);
}
