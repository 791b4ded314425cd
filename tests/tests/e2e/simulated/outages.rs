//! The outage guard with default settings, on the bare driver and through the Lambda adapter.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::Handler;
use backstop_engine::{Arrival, Failure, Timestamp};
use backstop_lambda::adapter::{Adapter, Event, Invocation};
use backstop_sim::{Consumer, Instance, Outage, PlainRedrive, Response, Scenario, Site, Summary, simulate};
use backstop_tests::sqs_event;

use super::stock;

struct ThroughLambda;

struct Function(Adapter, Arc<dyn Handler>);

impl Consumer for ThroughLambda {
    fn start(&self, site: Site) -> Box<dyn Instance> {
        Box::new(Function(Adapter::offline(stock().driver(&site)), site.handler))
    }
}

#[async_trait]
impl Instance for Function {
    async fn invoke(&self, arrival: Arrival, deadline: Timestamp) -> Option<Response> {
        let Self(adapter, handler) = self;
        let payload = sqs_event(&arrival.queue, &arrival.deliveries).to_string();
        let event = Event::parse(payload.as_bytes(), adapter.driver().clock().now()).unwrap();
        let invocation = Invocation { deadline, function_arn: "consumer".into() };
        let reply = adapter.invoke(event, &invocation, handler.clone()).await.unwrap();
        let failed = reply.batch_item_failures.into_iter().map(|failure| failure.item_identifier).collect();
        // The adapter keeps its report, but an open breaker shows on its driver.
        let mut response = Response { failed, ..Response::default() };
        response
            .report
            .signals
            .extend(adapter.driver().outage(&arrival.queue).map(|_| backstop_engine::Signal::BreakerOpened));
        Some(response)
    }
}

fn both_ways(scenario: &Scenario, check: impl Fn(&Summary) -> bool) {
    for (way, consumer) in [("the driver", &stock() as &dyn Consumer), ("the adapter", &ThroughLambda)] {
        let summary = Summary { timeline: Vec::new(), ..simulate(scenario, consumer) };
        assert!(
            summary.lost == 0 && summary.queued == 0 && check(&summary),
            "through {way}: {summary:#?}\n{scenario:#?}"
        );
    }
}

fn calm() -> Scenario {
    Scenario { outage: None, ..Scenario::default() }
}

#[test]
fn half_an_hour_of_outage_costs_no_dead_letter_and_few_calls() {
    let plain = simulate(&Scenario::default(), &PlainRedrive);
    assert_eq!((plain.handler_calls, plain.dead_letters, plain.recovery), (5000, 1000, None));
    for seed in 0..3 {
        both_ways(&Scenario { seed, ..Scenario::default() }, |summary| {
            summary.handled == 1000
                && summary.outage_calls <= 250
                && summary.invocations < 2500
                && summary.breaker_openings > 0
        });
    }
}

#[test]
fn an_outage_that_looks_permanent_costs_few_dead_letters() {
    let forbidden = Failure { status: Some(403), ..Failure::new("HttpError", "403 Forbidden") };
    // The second is a bad deploy, which the stock policy is sure to park.
    for failure in [forbidden, Failure::new("ValidationError", "the field total is missing")] {
        let outage = Some(Outage { failure, ..Outage::lasting(Duration::from_mins(30)) });
        both_ways(&Scenario { outage, ..Scenario::default() }, |summary| {
            summary.dead_letters <= 25 && summary.handled + summary.dead_letters == 1000
        });
    }
}

fn long_outage(hours: u64, messages: u32, name: &str) -> Scenario {
    let length = Duration::from_hours(hours);
    let mut scenario = Scenario { max_receives: Some(3), outage: Some(Outage::lasting(length)), ..Scenario::default() };
    scenario.queue.name = name.into();
    scenario.traffic.messages = messages;
    scenario.traffic.spread = length + Duration::from_mins(30);
    scenario
}

#[test]
fn three_hours_on_three_receives_lose_nothing() {
    both_ways(&long_outage(3, 500, "busy"), |summary| summary.handled == 500);
    both_ways(&long_outage(3, 4, "idle"), |summary| summary.handled + summary.dead_letters == 4);
}

#[test]
fn a_day_on_three_receives_loses_nothing() {
    let mut backlog = long_outage(24, 1000, "busy");
    backlog.traffic.spread = Duration::ZERO;
    // Instances are replaced every two hours, and each new one has to learn of the outage.
    both_ways(&backlog, |summary| summary.handled == 1000);
    both_ways(&long_outage(24, 300, "steady"), |summary| summary.handled == 300);
    both_ways(&long_outage(24, 12, "idle"), |summary| summary.handled + summary.dead_letters == 12);
}

#[test]
fn a_queue_with_receives_to_spare_holds_out_for_a_day_too() {
    let mut scenario = Scenario { max_receives: Some(30), ..long_outage(24, 300, "busy") };
    scenario.traffic.spread = Duration::ZERO;
    assert_eq!(simulate(&scenario, &stock()).handled, 300);
}

#[test]
fn long_outages_lose_nothing_on_a_fifo_queue() {
    for (hours, messages) in [(3, 300), (3, 4), (24, 300), (24, 12)] {
        both_ways(&long_outage(hours, messages, "orders.fifo"), |summary| {
            summary.handled + summary.dead_letters == u64::from(messages) && summary.audit.reordered == 0
        });
    }
}

#[test]
fn a_fifo_queue_holds_out_even_where_no_breaker_opens() {
    let mut scenario = Scenario::default();
    (scenario.queue.name, scenario.fleet.instances) = ("orders.fifo".into(), 100);
    scenario.fleet.state_table = false;
    let summary = simulate(&scenario, &stock());
    assert_eq!((summary.handled, summary.breaker_openings), (1000, 0));
}

#[test]
fn a_fifo_queue_holds_out_for_a_day_if_told_to() {
    let mut scenario = Scenario { outage: Some(Outage::lasting(Duration::from_hours(23))), ..Scenario::default() };
    (scenario.queue.name, scenario.traffic.messages) = ("orders.fifo".into(), 300);
    let mut consumer = stock();
    consumer.settings.guard.fifo_hold_out = Duration::from_hours(24);
    // A new instance would spend some messages' last waits on finding out about the outage.
    scenario.fleet.lifetime = Duration::MAX;
    assert_eq!(simulate(&scenario, &consumer).handled, 300);
}

#[test]
fn a_fifo_message_is_retried_for_as_long_as_plain_sqs_would() {
    let mut scenario = calm();
    scenario.queue.name = "orders.fifo".into();
    (scenario.traffic.messages, scenario.traffic.spread) = (100, Duration::from_mins(1));
    (scenario.traffic.poison_first, scenario.traffic.poison_failure) = (1, Failure::new("TimeoutError", "timed out"));
    let summary = simulate(&scenario, &stock());
    assert_eq!((summary.handled, summary.dead_letters), (99, 1));
    assert!(summary.finished >= scenario.queue.visibility * 4, "it was parked after {:?}", summary.finished);
}

#[test]
fn a_burst_of_poison_clears_itself_within_four_hours() {
    for seed in 0..5 {
        let mut scenario = Scenario { seed, horizon: Duration::from_hours(4), ..calm() };
        (scenario.traffic.messages, scenario.traffic.poison_first) = (360, 60);
        both_ways(&scenario, |summary| (summary.handled, summary.dead_letters) == (300, 60));
    }
}

#[test]
fn steady_poison_and_flakiness_never_open_the_breaker() {
    let mut scenario = calm();
    (scenario.traffic.messages, scenario.traffic.spread) = (5000, Duration::from_secs(10));
    (scenario.traffic.poison_share, scenario.traffic.flaky_share) = (0.01, 0.05);
    both_ways(&scenario, |summary| {
        let met_both = summary.dead_letters > 25 && summary.handler_calls > 5150;
        met_both && summary.breaker_openings == 0 && summary.healthy_dead_letters == 0
    });
}

#[test]
fn a_hundred_instances_ride_out_the_half_hour_too() {
    let mut scenario = Scenario::default();
    scenario.fleet.instances = 100;
    let summary = simulate(&scenario, &stock());
    assert_eq!(summary.handled, 1000);
    assert_eq!(simulate(&scenario, &stock()), summary, "a run is repeatable");
}
