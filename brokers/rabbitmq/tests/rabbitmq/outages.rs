//! Where the backlog waits while the handler's dependency is down.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backstop_tests::wait_until;
use lapin::BasicProperties;
use lapin::types::AMQPValue;

use crate::rig::{NEW, Rig, on_both_versions, printed, quorum};
use crate::worker::{Handler, Worker, fail};

/// A handler that fails until the flag is cleared.
fn down() -> (Handler, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    (Handler::new(move |_, _| fail("Flaky").filter(|_| down.load(Ordering::Relaxed))), is_down)
}

fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// The URL of a new queue, once the management API shows its policies.
fn managed(rig: &Rig<'_>, queue: &str) -> String {
    let url = rig.managed_url(queue);
    wait_until("policies are seen", || !printed(&rig.try_run(&["doctor", &url])).contains("Policies were not"));
    url
}

#[test]
fn a_backlog_that_is_safe_is_left_alone_and_holds_move_to_the_broker() {
    let rig = Rig::on(&NEW);
    // A quorum queue counts a cancelled consumer while it holds messages.
    rig.declare(&rig.name, &[]);
    rig.publish(&rig.name, &numbers(0..3000));
    let (handler, is_down) = down();
    let settings = [("BACKSTOP_PROBE_INTERVAL", "7s"), ("BACKSTOP_MIN_HOLD", "14s")];
    let _worker = Worker::with_settings(&rig, &managed(&rig, &rig.name), &handler, &settings);

    wait_until("it stops consuming", || !handler.calls.lock().is_empty() && rig.counts(&rig.name).unwrap().1 == 0);
    assert!(rig.counts(&rig.name).unwrap().0 > 2000, "the backlog is left alone");
    let delayed =
        || ["2s", "4s"].iter().filter_map(|time| rig.counts(&rig.named(&format!(".backstop.delay.{time}")))).count();
    wait_until("held messages have gone to a delay queue", || delayed() > 0);
    is_down.store(false, Ordering::Relaxed);
    handler.await_handled(3000);
    assert_eq!(rig.counts(&rig.named(".dlq")), None);
}

/// Sends 200 messages in an outage, in lots of 20, and has a second worker handle them all afterwards.
fn shelter_and_recover(rig: &Rig<'_>, queue: &str, url: &str, properties: &BasicProperties) {
    let (handler, is_down) = down();
    let settings = [("BACKSTOP_PROBE_INTERVAL", "2s"), ("BACKSTOP_MIN_HOLD", "2s")];
    let worker = Worker::with_settings(rig, url, &handler, &settings);
    for lot in numbers(0..200).chunks(20) {
        rig.publish_with("", queue, lot, properties);
        rig.await_depth(queue, 0);
    }
    let shelter = format!("{queue}.backstop.delay.shelter");
    wait_until("the breaker is open", || worker.log().contains("most messages are failing"));
    worker.stop();
    wait_until("most are sheltered", || rig.counts(&shelter).is_some_and(|(ready, _)| ready > 100));

    is_down.store(false, Ordering::Relaxed);
    let _worker = Worker::start(rig, url, &handler);
    wait_until("all are handled", || HashSet::<String>::from_iter(handler.handled()).len() == 200);
}

#[test]
fn a_backlog_outlasts_a_length_limit_that_cannot_be_seen() {
    on_both_versions(|rig| {
        let queue = format!("short-{}", rig.name);
        rig.declare(&queue, &[quorum()]);
        shelter_and_recover(rig, &queue, &rig.url(&queue), &BasicProperties::default());
    });
}

/// The messages would expire only after the test has given up, so it does not depend on being quick.
#[test]
fn a_backlog_is_taken_from_its_queues_time_to_live_and_from_its_own() {
    let rig = Rig::on(&NEW);
    let (limited, plain) = (rig.named("-limited"), rig.named("-plain"));
    rig.declare(&limited, &[("x-message-ttl", AMQPValue::LongInt(600_000))]);
    rig.declare(&plain, &[]);
    let expiring = BasicProperties::default().with_expiration("600000".into());
    for (queue, properties) in [(limited, BasicProperties::default()), (plain, expiring)] {
        shelter_and_recover(&rig, &queue, &managed(&rig, &queue), &properties);
    }
}

#[test]
fn a_worker_that_is_only_busy_shelters_nothing() {
    let rig = Rig::on(&NEW);
    rig.declare(&rig.name, &[]);
    rig.publish(&rig.name, &numbers(0..200));
    let handler = Handler::new(|_, _| {
        std::thread::sleep(std::time::Duration::from_secs(5));
        None
    });
    let _worker = Worker::with_settings(&rig, &rig.url(&rig.name), &handler, &[("BACKSTOP_CONCURRENCY", "1")]);
    handler.await_handled(1);
    assert_eq!(rig.counts(&rig.named(".backstop.delay.shelter")).unwrap().0, 0);
    assert!(rig.counts(&rig.name).unwrap().0 > 100);
}
