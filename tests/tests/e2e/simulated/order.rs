//! In each order mode: a1 always fails, a2 waits behind it, and b1 is of another group.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backstop_driver::{Allowance, Clock, Driver};
use backstop_embedded::Embedded;
use backstop_engine::{
    Arrival, Content, Context, Decision, Failure, HoldCause, Job, Message, Order, Outcome, Outgoing, Reason, Timestamp,
};
use backstop_sim::Sqs;
use parking_lot::Mutex;

use super::stock;

const QUEUE: &str = "orders.fifo";
const DLQ: &str = "orders-dlq.fifo";

struct Rig {
    sqs: Sqs,
    driver: Driver,
    calls: Arc<Mutex<Vec<String>>>,
    mended: Arc<AtomicBool>,
}

impl Rig {
    fn new(order: Order) -> Self {
        let sqs = Sqs::new(Clock::virtual_from(Timestamp::from_millis(1_800_000_000_000)));
        sqs.create_with_dlq(QUEUE, 3);
        let mut consumer = stock();
        consumer.settings.order = order;
        let driver = Driver::builder(Arc::new(sqs.clone()), consumer.policies).settings(consumer.settings);
        let driver = driver.clock(sqs.clock()).store(Arc::new(Embedded::in_memory().unwrap())).build();
        let rig = Self { sqs, driver, calls: Arc::default(), mended: Arc::default() };
        ["a1", "a2", "b1"].into_iter().for_each(|body| rig.send(body));
        rig
    }

    fn send(&self, body: &str) {
        let content = Content { group: Some(body[..1].into()), ..Content::new(body) };
        self.sqs.put(QUEUE, Outgoing { deduplication_id: Some(body.into()), ..content.into() }).unwrap();
    }

    /// Waits for the next batch and runs it.
    async fn step(&self) -> Vec<Decision> {
        self.sqs.skip(self.sqs.ready_in(QUEUE).expect("a message is waiting"));
        let (calls, mended) = (self.calls.clone(), self.mended.clone());
        let handler = Arc::new(move |job: Job| {
            calls.lock().push(job.message.body().into());
            let fails = job.message.body() == "a1" && !mended.load(Ordering::Relaxed);
            std::future::ready(if fails { Err(Failure::new("ValidationError", "no total")) } else { Ok(()) })
        });
        let arrival =
            Arrival { queue: self.sqs.info(QUEUE).id.into(), fifo: true, deliveries: self.sqs.take(QUEUE, 10) };
        let deadline = self.sqs.clock().now() + Duration::from_secs(20);
        let report = self.driver.process(arrival, handler, Allowance::Until(deadline)).await;
        self.driver.acknowledge(QUEUE, &report, Duration::from_secs(1)).await;
        report.decisions
    }

    /// The calls on group a.
    fn calls(&self) -> Vec<String> {
        self.calls.lock().iter().filter(|body| body.starts_with('a')).cloned().collect()
    }

    fn dead_letters(&self) -> Vec<Context> {
        self.sqs.peek(DLQ).into_iter().map(|stored| *Message::open(DLQ, stored.delivery).context.unwrap()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn continue_parks_the_head_and_moves_on() {
    let rig = Rig::new(Order::Continue);
    rig.step().await;
    assert_eq!(rig.calls(), ["a1", "a2"]);
    assert_eq!(rig.sqs.bodies(DLQ), ["a1"]);
    assert_eq!(rig.sqs.depth(QUEUE).total(), 0);
}

#[tokio::test(start_paused = true)]
async fn stall_holds_the_group_until_sqs_would_take_the_head() {
    let rig = Rig::new(Order::Stall);
    for _ in 0..2 {
        let decisions = rig.step().await;
        assert!(matches!(decisions[0].outcome, Outcome::Waiting { hold: Some(HoldCause::Stalled), .. }));
        assert!(decisions[1].judgement.is_none(), "a2 is not blamed");
        assert_eq!(rig.sqs.bodies(QUEUE), ["a1", "a2"]);
    }
    rig.step().await;
    assert_eq!(rig.calls(), ["a1", "a1", "a1", "a2"]);
    assert_eq!(rig.sqs.bodies(DLQ), ["a1"]);
    assert_eq!(rig.dead_letters()[0].error.as_ref().unwrap().error_type, "ValidationError");
}

#[tokio::test(start_paused = true)]
async fn park_key_sends_the_group_after_its_head_and_replays_it_in_order() {
    let rig = Rig::new(Order::ParkKey);
    rig.step().await;
    rig.send("a3");
    rig.step().await;
    assert_eq!(rig.calls(), ["a1"]);
    assert_eq!(rig.sqs.bodies(DLQ), ["a1", "a2", "a3"]);
    let dead = rig.dead_letters();
    for follower in &dead[1..] {
        assert_eq!((follower.reason, follower.follows.as_ref()), (Some(Reason::Follows), Some(&dead[0].id)));
        assert_eq!((&follower.error, follower.attempts), (&None, 0), "it is not blamed");
    }

    // A newer message reaches the queue ahead of the replay.
    rig.mended.store(true, Ordering::Relaxed);
    rig.send("a4");
    for _ in 0..2 {
        for delivery in rig.sqs.take(DLQ, 10) {
            let replay = Outgoing { deduplication_id: Some(delivery.id), ..delivery.content.into() };
            rig.sqs.put(QUEUE, replay).unwrap();
            rig.sqs.remove(DLQ, &delivery.receipt).unwrap();
        }
        rig.step().await;
    }
    assert_eq!(rig.calls(), ["a1", "a1", "a2", "a3", "a4"]);
    assert_eq!(rig.sqs.depth(QUEUE).total() + rig.sqs.depth(DLQ).total(), 0);
}
