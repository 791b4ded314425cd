//! Whatever the handler, the policy, SQS, the store and Lambda do, the promises hold.
//!
//! `BACKSTOP_FAULT_SEEDS=0..10000` runs more schedules than the quick default, and `17..18` just one.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_engine::{
    Action, Arrival, Attribute, Case, Class, Classifier, IdempotencyKey, Order, Policies, PolicyAnswer, Timestamp,
    Verdict,
};
use backstop_sim::{
    Backstop, Chaos, Consumer, Instance, Outage, PlainRedrive, Response, Scenario, Site, Summary, simulate,
    simulate_workers,
};
use fastrand::Rng;
use parking_lot::Mutex;

use super::stock;

fn seeds() -> Range<u64> {
    let text = std::env::var("BACKSTOP_FAULT_SEEDS").unwrap_or("0..200".into());
    let (first, end) = text.split_once("..").expect("a range such as 0..10000");
    first.parse().unwrap()..end.parse().unwrap()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A policy that answers anything, traps, and hangs for longer than any invocation lasts.
struct Wild(Mutex<Rng>);

impl Policies for Wild {
    fn for_batch(&self) -> Box<dyn Classifier> {
        Box::new(Self(self.0.lock().fork().into()))
    }
}

#[async_trait]
impl Classifier for Wild {
    async fn classify(&mut self, _: &Case) -> PolicyAnswer {
        let rng = self.0.get_mut();
        if rng.u8(..50) == 0 {
            tokio::time::sleep(Duration::from_secs(31)).await;
        }
        let delay = Duration::from_millis(pick(rng, &[0, 1, 5000, 600_000, 86_400_000, u32::MAX.into()]));
        let verdict = Verdict {
            class: pick(rng, &[Class::Transient, Class::Throttled, Class::Permanent, Class::Unknown]),
            action: pick(
                rng,
                &[
                    Action::RetryNow,
                    Action::RetryAfter(delay),
                    Action::RetryAfter(delay),
                    Action::Park,
                    Action::Discard,
                ],
            ),
            rule: "wild".into(),
            from_stock: false,
            sign_of_outage: rng.bool(),
            attempt_limit: None,
        };
        PolicyAnswer {
            policy: "wild".into(),
            verdict: if rng.u8(..8) == 0 { Err("trapped".into()) } else { Ok(verdict) },
        }
    }
}

struct Schedule {
    scenario: Scenario,
    consumer: Backstop,
    /// Whether workers poll the queue, in place of Lambda.
    workers: bool,
    /// Whether nothing stands in the way of a redrive, once the faults are over.
    recoverable: bool,
}

fn schedule(seed: u64) -> Schedule {
    let rng = &mut Rng::with_seed(seed);
    let minutes = |rng: &mut Rng, choices: &[u64]| Duration::from_mins(pick(rng, choices));
    let mut scenario = Scenario { seed, ..Scenario::default() };
    let Scenario { queue, traffic, fleet, .. } = &mut scenario;
    queue.name = pick(rng, &["orders", "orders.fifo"]).into();
    queue.retention = minutes(rng, &[60, 4 * 60, 24 * 60, 4 * 24 * 60]);
    queue.message_bytes = pick(rng, &[1024, 1 << 20, 1 << 20]);
    fleet.instances = pick(rng, &[1, 2, 5]);
    fleet.batch_size = pick(rng, &[1, 4, 10, if queue.is_fifo() { 10 } else { 40 }]);
    fleet.timeout = Duration::from_secs(pick(rng, &[3, 30]));
    queue.visibility = fleet.timeout * pick(rng, &[2, 6]);
    traffic.messages = rng.u32(5..60);
    traffic.groups = rng.u32(1..8);
    traffic.spread = minutes(rng, &[0, 1, 60]);
    traffic.handler_time = Duration::from_millis(pick(rng, &[1, 50, 700]));
    traffic.poison_share = pick(rng, &[0.0, 0.1, 0.5]);
    traffic.flaky_share = pick(rng, &[0.0, 0.2, 0.6]);
    traffic.attributes = (0..pick(rng, &[0, 0, 10])).map(|n| (format!("a{n}"), Attribute::binary([n]))).collect();
    traffic.fields.insert("padding".into(), "x".repeat(pick(rng, &[0, 850])).into());
    scenario.outage =
        rng.bool().then(|| Outage { start: minutes(rng, &[0, 1]), ..Outage::lasting(minutes(rng, &[1, 30, 300])) });
    scenario.max_receives = pick(rng, &[None, Some(1), Some(2), Some(3), Some(5), Some(5), Some(10), Some(30)]);
    if scenario.max_receives.is_none() {
        // With nowhere to park it, poison stays until retention takes it.
        scenario.horizon = scenario.queue.retention / 2;
    }
    let mut chance = |most: f64| pick(rng, &[0.0, most / 10.0, most]);
    scenario.chaos = Chaos {
        sqs: chance(0.4),
        store: chance(0.2),
        handler: chance(0.2),
        crash: chance(0.05),
        duplicate: chance(0.3),
        throttle: chance(0.3),
        churn: chance(1.0),
        release: chance(0.3),
        // No consumer can save a message while SQS itself fails it to the end of its retention.
        until: Duration::from_hours(2).min(scenario.queue.retention / 2),
    };
    scenario.redrives = pick(rng, &[0, 6]);

    let mut consumer = stock();
    let wild = rng.bool();
    if wild {
        consumer.policies = Arc::new(Wild(rng.fork().into()));
    }
    consumer.settings.order = pick(rng, &[Order::Continue, Order::Stall, Order::ParkKey]);
    let keys = [None, Some(IdempotencyKey::MessageId), Some(IdempotencyKey::Field("simulated".into()))];
    consumer.settings.idempotency = rng.choice(keys).flatten();
    let has_room_for_ids = scenario.queue.message_bytes > 1024;
    let recoverable = scenario.redrives > 0 && !wild && scenario.traffic.flaky_share == 0.0 && has_room_for_ids;
    Schedule { scenario, consumer, workers: rng.u8(..3) == 0, recoverable }
}

fn broken_promises(schedule: &Schedule, summary: &Summary) -> Vec<&'static str> {
    let Schedule { scenario, consumer, .. } = schedule;
    let (audit, settings) = (&summary.audit, &consumer.settings);
    let promises = [
        ("a message was lost", summary.lost > 0 || summary.discarded > 0),
        ("the queue never emptied", summary.queued > 0 && scenario.max_receives.is_some()),
        ("a reply missed its deadline", audit.overruns > 0),
        ("a group ran out of order", settings.order != Order::Continue && audit.reordered > 0),
        ("a stalled group went on", settings.order == Order::Stall && audit.passed_over_early > 0),
        ("a parked key went on", settings.order == Order::ParkKey && audit.passed_over > 0),
        ("work was done twice", settings.idempotency.is_some() && audit.unexplained_repeats > 0),
        ("work was repeated with no fault to cause it", audit.needless_repeats > 0),
        ("a message that had succeeded was parked behind a later one", audit.parked_after_success > 0),
        ("a release was undone", audit.releases_undone > 0),
        ("a stopped worker left a poll open", audit.abandoned_receives > 0),
        ("redrives left dead letters behind", schedule.recoverable && summary.dead_letters > 0),
    ];
    promises.into_iter().filter_map(|(breach, happened)| happened.then_some(breach)).collect()
}

#[test]
fn no_fault_schedule_breaks_a_promise() {
    let mut breaches = Vec::new();
    for seed in seeds() {
        let schedule = schedule(seed);
        let Schedule { scenario, consumer, workers, .. } = &schedule;
        let summary = if *workers { simulate_workers(scenario, consumer) } else { simulate(scenario, consumer) };
        let broken = broken_promises(&schedule, &summary);
        if !broken.is_empty() {
            let summary = Summary { timeline: Vec::new(), ..summary };
            eprintln!(
                "seed {seed}, workers {workers}: {broken:?}\n{scenario:?}\n{:?}\n{summary:?}\n",
                consumer.settings
            );
            breaches.push((seed, broken));
        }
    }
    assert!(breaches.is_empty(), "{breaches:?}");
}

#[test]
fn a_success_at_the_last_moment_is_not_repeated_with_idempotency() {
    let mut consumer = stock();
    consumer.settings.idempotency = Some(IdempotencyKey::MessageId);
    let mut scenario = Scenario { outage: None, ..Scenario::default() };
    (scenario.traffic.messages, scenario.fleet.timeout) = (1, Duration::from_secs(3));
    for millis in (2700..3000).step_by(2) {
        scenario.traffic.handler_time = Duration::from_millis(millis);
        assert_eq!(simulate(&scenario, &consumer).audit.repeats, 0, "with a handler of {millis} ms");
    }
}

/// Has Lambda delete every message, whatever became of it.
struct Careless;

impl Consumer for Careless {
    fn start(&self, _: Site) -> Box<dyn Instance> {
        Box::new(Self)
    }
}

#[async_trait]
impl Instance for Careless {
    async fn invoke(&self, _: Arrival, _: Timestamp) -> Option<Response> {
        Some(Response::default())
    }
}

/// Runs every message, and has Lambda deliver it again all the same.
struct Forgetful;

struct NeverReplies(Box<dyn Instance>);

impl Consumer for Forgetful {
    fn start(&self, site: Site) -> Box<dyn Instance> {
        Box::new(NeverReplies(PlainRedrive.start(site)))
    }
}

#[async_trait]
impl Instance for NeverReplies {
    async fn invoke(&self, arrival: Arrival, deadline: Timestamp) -> Option<Response> {
        self.0.invoke(arrival, deadline).await;
        None
    }
}

#[test]
fn the_audit_sees_each_breach_when_the_protection_is_off() {
    assert_eq!(simulate(&Scenario::default(), &Careless).lost, 1000);
    assert_eq!(simulate(&Scenario { outage: None, ..Scenario::default() }, &Forgetful).audit.needless_repeats, 4000);
    let audits: Vec<_> = (0..40).map(|seed| simulate(&schedule(seed).scenario, &stock()).audit).collect();
    assert!(audits.iter().any(|audit| audit.crashes > 0));
    assert!(audits.iter().any(|audit| audit.redriven > 0));
    assert!(audits.iter().any(|audit| audit.unexplained_repeats > 0));
    assert!(audits.iter().any(|audit| audit.passed_over_early > 0));
}
