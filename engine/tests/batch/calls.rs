//! Who shares a call, who is blamed for it, and how long it gets.

use std::time::Duration;

use backstop_engine::*;

use crate::rig::*;

fn whole() -> Rig {
    let mut rig = Rig::default();
    rig.grouping = Grouping::Whole;
    rig
}

/// `a1:3` is on its third receive.
fn deliveries(names: &str) -> Vec<Delivery> {
    let parse = |name: &str| {
        let (id, receives) = name.split_once(':').unwrap_or((name, "1"));
        Delivery { receive_count: receives.parse().unwrap(), ..delivery(id) }
    };
    names.split(' ').map(parse).collect()
}

/// Runs a batch through a handler that takes `took` for any call, and fails as a whole on `culprit`.
fn calls(rig: &mut Rig, names: &str, took: Duration, culprit: &str) -> String {
    let (mut batch, mut calls) = (rig.batch(deliveries(names)), Vec::new());
    while !batch.is_settled() {
        let jobs = rig.call(&mut batch);
        let ids: Vec<_> = jobs.iter().map(|job| job.message.id()).collect();
        let ending = match (ids.contains(&culprit), ids.len()) {
            (false, _) => Ending::Succeeded,
            (true, 1) => Ending::Failed(Box::default()),
            (true, _) => Ending::Inconclusive,
        };
        if !jobs.is_empty() {
            calls.push(ids.join(" "));
            rig.now = rig.now + took;
        }
        jobs.iter().for_each(|job| rig.end(&mut batch, job, ending.clone()));
        rig.judge(&mut batch, &Ok(verdict(Class::Permanent, Action::Park, "poison")));
        for send in rig.plan(&mut batch).sends {
            batch.sent(send.position, Ok(()), rig.now);
        }
    }
    batch.finish(rig.tracker());
    calls.join(" | ")
}

const QUICK: Duration = Duration::from_millis(10);

#[test]
fn a_first_delivery_goes_whole_and_is_split_only_when_it_fails() {
    for fifo in [false, true] {
        let mut rig = whole();
        if fifo {
            rig.make_fifo();
        }
        assert_eq!(calls(&mut rig, "a1 b1 a2", QUICK, ""), "a1 b1 a2");
        assert_eq!(calls(&mut rig, "c1 d1 c2", QUICK, "c1"), "c1 d1 c2 | c1 | d1 | c2");
    }
}

#[test]
fn batch_mode_takes_one_of_each_group() {
    let mut rig = whole();
    rig.make_fifo();
    rig.grouping = Grouping::Heads;
    assert_eq!(calls(&mut rig, "a1 b1 a2 b2", QUICK, ""), "a1 b1 | a2 b2");
}

#[test]
fn nothing_is_split_for_a_queue_that_cannot_be_told() {
    let mut rig = whole();
    rig.queue = Err("no route".into());
    assert_eq!(calls(&mut rig, "a1 b1", QUICK, "a1"), "a1 b1");
    assert_eq!(calls(&mut rig, "a1:2 b1:2", QUICK, "a1"), "a1 b1");
}

#[test]
fn records_that_come_back_run_alone_if_there_is_time() {
    for (took, expected) in [(QUICK, "b1 d1 | a1 | c1"), (seconds(20), "a1 b1 c1 d1")] {
        let mut rig = whole();
        calls(&mut rig, "x1 y1", took, "");
        assert_eq!(calls(&mut rig, "a1:2 b1 c1:2 d1", took, ""), expected);
    }
}

#[test]
fn no_further_call_starts_that_could_not_finish() {
    let mut rig = whole();
    assert_eq!(calls(&mut rig, "a1 b1 c1 d1", seconds(9), "d1"), "a1 b1 c1 d1 | a1 | b1");
    rig.grouping = Grouping::Alone;
    assert_eq!(calls(&mut rig, "e1 f1 g1", seconds(11), ""), "e1 | f1");
}

#[test]
fn a_success_behind_a_fifo_failure_is_not_repeated() {
    let mut rig = whole();
    rig.make_fifo();
    let mut batch = rig.batch(deliveries("a1 a2 a3"));
    let failed = || Ending::Failed(Box::default());
    for (job, ending) in rig.call(&mut batch).iter().zip([failed(), Ending::Succeeded, failed()]) {
        rig.end(&mut batch, job, ending);
    }
    rig.judge(&mut batch, &Ok(verdict(Class::Transient, Action::RetryAfter(seconds(1)), "flaky")));
    rig.plan(&mut batch);
    let decisions = batch.finish(rig.tracker());
    let ends: Vec<_> =
        decisions.iter().map(|decision| (decision.outcome.name(), decision.judgement.is_some())).collect();
    assert_eq!(ends, [("retry", true), ("handled", false), ("held", false)]);
}

#[test]
fn a_call_has_all_the_time_unless_it_has_come_back_and_healthy_calls_are_quick() {
    let table = Timetable::new(NOW, NOW + TIMEOUT);
    let (all, less) = (table.stop.since(NOW), table.cutoff.since(NOW));
    for (name, healthy_take, expected) in [
        ("a1", QUICK, all),
        ("a1:2", QUICK, less),
        ("a1:3", QUICK, all),
        ("a1:5", QUICK, less),
        ("a1:2", seconds(26), all),
    ] {
        let mut rig = Rig::default();
        calls(&mut rig, "x1", healthy_take, "");
        let mut batch = rig.batch(deliveries(name));
        rig.call(&mut batch);
        assert_eq!(batch.stop_time(0).since(rig.now), expected, "{name}");
    }
}

#[test]
fn a_hang_is_blamed_only_on_a_message_that_ran_alone() {
    for (names, blamed) in [("a1 b1", 0), ("a1", 1)] {
        let mut rig = whole();
        let mut batch = rig.batch(deliveries(names));
        let jobs = rig.call(&mut batch);
        rig.now = batch.stop_time(0);
        jobs.iter().for_each(|job| rig.end(&mut batch, job, Ending::Overran));
        assert_eq!(batch.unjudged().len(), blamed);
    }
}

#[test]
fn a_stop_in_the_pause_before_a_quick_retry_leaves_the_failure_as_it_was() {
    let mut rig = Rig::default();
    let mut batch = rig.batch(deliveries("a1"));
    let job = rig.call(&mut batch).remove(0);
    rig.end(&mut batch, &job, Ending::Failed(Failure::new("Reset", "").into()));
    rig.judge(&mut batch, &Ok(verdict(Class::Transient, Action::RetryNow, "blip")));
    batch.close();
    assert!(batch.retry_now(&[0], rig.tracker(), NOW).is_empty());
    let case = batch.case(0, rig.tracker(), NOW).unwrap();
    assert_eq!((&*case.failure.error_type, case.history.can_retry_now), ("Reset", false));
}
