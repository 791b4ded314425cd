//! Telling outages from poison, across a fleet, with default settings.

use std::time::Duration;

use backstop_engine::Failure;
use backstop_sim::{Outage, Scenario, Summary, simulate};

use super::stock;

const MINUTE: Duration = Duration::from_mins(1);

fn fleet(instances: u32, state_table: bool) -> Scenario {
    let mut scenario = Scenario::default();
    (scenario.fleet.instances, scenario.fleet.state_table) = (instances, state_table);
    scenario
}

fn failing(scenario: Scenario, share: f64, failure: Failure) -> Scenario {
    Scenario { outage: Some(Outage { share, failure, ..Outage::lasting(30 * MINUTE) }), ..scenario }
}

fn bad_deploy(scenario: Scenario) -> Scenario {
    failing(scenario, 1.0, Failure::new("ValidationError", "the field total is missing"))
}

#[track_caller]
fn check(scenario: &Scenario, holds: impl Fn(&Summary) -> bool) {
    let summary = Summary { timeline: Vec::new(), ..simulate(scenario, &stock()) };
    let Summary { dead_letters, outage_calls, handler_calls, recovery, healthy_held, finished, .. } = summary;
    println!(
        "{:?}: {dead_letters} parked, {outage_calls} of {handler_calls} calls, {healthy_held} healthy held, {recovery:?}, {finished:?}",
        scenario.fleet
    );
    assert!(summary.lost == 0 && holds(&summary), "{summary:?}");
}

#[test]
fn a_bad_deploy_parks_few_however_many_instances_there_are() {
    check(&bad_deploy(fleet(100, true)), |summary| summary.dead_letters <= 40 && summary.outage_calls < 2500);
    check(&bad_deploy(fleet(20, false)), |summary| summary.dead_letters <= 100);
    let mut scaling = bad_deploy(fleet(100, true));
    scaling.fleet.scales = true;
    check(&scaling, |summary| summary.dead_letters <= 40);
}

#[test]
fn successes_from_before_a_bad_deploy_do_not_pay_for_it() {
    let mut scenario = bad_deploy(fleet(50, true));
    (scenario.traffic.messages, scenario.traffic.spread) = (4000, 2 * MINUTE);
    scenario.outage.as_mut().unwrap().start = MINUTE + MINUTE / 2;
    check(&scenario, |summary| summary.dead_letters <= 50);
}

#[test]
fn a_fleet_has_one_prober_and_recovers_in_minutes() {
    let length = 180 * MINUTE;
    let mut scenario = Scenario { max_receives: Some(20), outage: Some(Outage::lasting(length)), ..fleet(100, true) };
    (scenario.traffic.messages, scenario.traffic.spread) = (5000, length);
    check(&scenario, |summary| {
        summary.handled == 5000 && summary.outage_calls <= 1000 && summary.recovery <= Some(15 * MINUTE)
    });
}

#[test]
fn half_an_hour_on_five_receives_is_recovered_from_in_five_minutes() {
    for (instances, state_table) in [(1, true), (1, false), (100, true)] {
        for seed in 0..2 {
            let scenario = Scenario { seed, ..fleet(instances, state_table) };
            check(&scenario, |summary| summary.handled == 1000 && summary.recovery <= Some(5 * MINUTE));
        }
    }
}

#[test]
fn a_partial_outage_parks_few_and_holds_nothing_healthy() {
    let forbidden = Failure { status: Some(403), ..Failure::new("HttpError", "403 Forbidden") };
    for failure in [forbidden, Failure::new("TimeoutError", "timed out")] {
        for (instances, state_table, spread) in [(1, false, 30), (1, true, 30), (100, true, 30), (100, true, 0)] {
            let mut scenario = failing(fleet(instances, state_table), 0.3, failure.clone());
            (scenario.traffic.messages, scenario.traffic.spread) = (470, spread * MINUTE);
            check(&scenario, |summary| {
                summary.dead_letters <= 10 && summary.healthy_held == 0 && summary.incidents > 0
            });
        }
    }
}

#[test]
fn a_few_unknown_failures_are_parked_and_stop_nothing() {
    for (instances, state_table, spread) in [(1, false, 0), (1, true, 10), (20, true, 0), (100, true, 10)] {
        let mut scenario = Scenario { outage: None, horizon: 120 * MINUTE, ..fleet(instances, state_table) };
        (scenario.traffic.messages, scenario.traffic.spread, scenario.traffic.poison_share) =
            (500, spread * MINUTE, 0.04);
        scenario.traffic.poison_failure = Failure::new("KeyError", "'discount'");
        check(&scenario, |summary| {
            (summary.queued, summary.healthy_dead_letters, summary.breaker_openings) == (0, 0, 0)
                && summary.dead_letters > 10
        });
    }
}

#[test]
fn poison_ahead_delays_nothing_and_is_parked_within_the_hour() {
    for (instances, state_table) in [(1, false), (1, true), (10, true), (100, true)] {
        let mut scenario = Scenario { outage: None, horizon: 60 * MINUTE, ..fleet(instances, state_table) };
        (scenario.traffic.messages, scenario.traffic.poison_first) = (400, 100);
        check(&scenario, |summary| {
            (summary.dead_letters, summary.healthy_held) == (100, 0) && summary.handler_calls <= 300 + 300
        });
        check(&Scenario { horizon: 2 * MINUTE, ..scenario }, |summary| summary.handled == 300);
    }
}

#[test]
fn healthy_traffic_never_touches_the_table_and_its_failure_loses_nothing() {
    check(&Scenario { outage: None, ..fleet(10, true) }, |summary| {
        (summary.handled, summary.table_requests) == (1000, 0)
    });
    let mut scenario = fleet(10, true);
    (scenario.chaos.store, scenario.chaos.until) = (1.0, Duration::from_hours(24));
    check(&scenario, |summary| summary.handled == 1000 && summary.table_requests > 0);
}
