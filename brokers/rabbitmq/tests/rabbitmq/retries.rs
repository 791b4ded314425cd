//! Waiting on the broker, and in memory.

use std::time::Duration;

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
