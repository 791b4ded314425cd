//! Waiting on the broker, and in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backstop_tests::wait_until;
use lapin::types::AMQPValue;

use crate::rig::{NEW, Rig, on_both_versions, quorum, text};
use crate::worker::{Handler, Worker, fail};

#[test]
fn each_retry_returns_on_its_own_schedule_and_is_counted_to_the_end() {
    on_both_versions(|rig| {
        rig.declare(&rig.name, &[quorum()]);
        let handler = Handler::new(|body, attempt| match (body, attempt) {
            ("slow", 1) => fail("Slow"),
            ("quick", 1) | ("hopeless", _) => fail("Flaky"),
            _ => None,
        });
        let _worker = Worker::start(rig, &rig.url(&rig.name), &handler);
        rig.publish(&rig.name, &["slow"]);
        rig.await_depth(&rig.named(".backstop.delay.8s"), 1);
        rig.publish(&rig.name, &["quick", "hopeless"]);
        handler.await_handled(2);

        assert_eq!(handler.handled(), ["quick", "slow"]);
        let slow = handler.calls_of("slow");
        assert!(slow[1].at - slow[0].at >= Duration::from_secs(11), "it ran early");
        assert_eq!(rig.bodies(&rig.named(".dlq"), 1), ["hopeless"]);
        let attempts: Vec<_> = handler.calls_of("hopeless").iter().map(|call| call.attempt).collect();
        assert_eq!(attempts, [1, 2, 3, 4]);
    });
}

#[test]
fn delay_queues_never_expire_and_come_back_if_deleted() {
    let rig = Rig::on(&NEW);
    rig.declare(&rig.name, &[("x-expires", AMQPValue::LongInt(600_000))]);
    let handler = Handler::new(|_, attempt| fail("Flaky").filter(|_| attempt == 1));
    let _worker = Worker::start(&rig, &rig.url(&rig.name), &handler);
    rig.publish(&rig.name, &["first"]);
    handler.await_handled(1);

    // This is refused unless they are exactly its arguments.
    let delays = rig.named(".backstop.delay.1s");
    let arguments = [
        quorum(),
        ("x-message-ttl", AMQPValue::LongInt(1000)),
        ("x-dead-letter-exchange", text("")),
        ("x-dead-letter-routing-key", text(&rig.name)),
        ("x-dead-letter-strategy", text("at-least-once")),
        ("x-overflow", text("reject-publish")),
    ];
    rig.declare(&delays, &arguments);
    rig.delete(&delays);
    rig.publish(&rig.name, &["second"]);
    handler.await_handled(2);
    assert!(rig.counts(&delays).is_some());
}

#[test]
fn an_ordered_queue_outlasts_the_consumer_timeout() {
    on_both_versions(|rig| {
        let timeout = ("x-consumer-timeout", AMQPValue::LongInt(2000));
        rig.declare(&rig.name, &[quorum(), timeout, ("x-single-active-consumer", AMQPValue::Boolean(true))]);
        rig.publish(&rig.name, &["first", "second", "third"]);
        let handler = Handler::new(|body, attempt| fail("Patient").filter(|_| body == "second" && attempt == 1));
        let mut worker = Worker::start(rig, &rig.url(&rig.name), &handler);
        handler.await_handled(3);
        assert_eq!(handler.handled(), ["first", "second", "third"]);
        assert!(worker.is_running() && worker.log().contains("timed out"), "{}", worker.log());
    });
}

#[test]
fn an_outage_stops_the_consumer_and_its_holds_move_to_the_broker() {
    let rig = Rig::on(&NEW);
    // A quorum queue counts a cancelled consumer while it holds messages.
    rig.declare(&rig.name, &[]);
    let bodies: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    rig.publish(&rig.name, &bodies);
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let handler = Handler::new(move |_, _| fail("Flaky").filter(|_| down.load(Ordering::Relaxed)));
    let settings = [("BACKSTOP_PROBE_INTERVAL", "7s"), ("BACKSTOP_MIN_HOLD", "14s")];
    let _worker = Worker::with_settings(&rig, &rig.url(&rig.name), &handler, &settings);

    wait_until("it stops consuming", || !handler.calls.lock().is_empty() && rig.counts(&rig.name).unwrap().1 == 0);
    assert!(rig.counts(&rig.name).unwrap().0 > 2000, "the backlog is left alone");
    let delayed =
        || ["2s", "4s"].iter().filter_map(|time| rig.counts(&rig.named(&format!(".backstop.delay.{time}")))).count();
    wait_until("held messages have gone to a delay queue", || delayed() > 0);
    is_down.store(false, Ordering::Relaxed);
    handler.await_handled(bodies.len());
    assert_eq!(rig.counts(&rig.named(".dlq")), None);
}
