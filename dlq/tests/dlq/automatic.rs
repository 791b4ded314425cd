//! The automatic redrive, a step each minute.

use std::sync::Arc;
use std::time::Duration;

use backstop_dlq::{Audit, AutomaticRedrive, CancellationToken, Ending, Error, Progress, Why};
use backstop_driver::Store;
use backstop_embedded::Embedded;
use backstop_engine::{Content, Context, Order, Reason, Timestamp};
use backstop_host::{LivePolicy, Policy, STOCK_WASM, Settings, with_settings};
use backstop_sim::{Fault, Op};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::rig::{Rig, policy, repairing, sorted};

const MINUTE: Duration = Duration::from_mins(1);
const DAY: u32 = 24 * 60;

fn filter(version: u32, conditions: &str) -> Policy {
    policy(&format!("version = '{version}'\n[[redrive]]\nname = 'fixed'\n{conditions}\naction = 'redrive'"))
}

fn fixed(version: u32) -> Policy {
    filter(version, "error-type = 'Poison'")
}

/// A new one each time, since a function's instance may be.
fn redriver(rig: &Rig) -> AutomaticRedrive {
    let mut redrive = AutomaticRedrive::new(rig.service(), &rig.queue, rig.journals(), "the schedule");
    redrive.state_table = Some(Arc::new(rig.consumer.store.clone()));
    redrive
}

async fn step(rig: &Rig, policy: &Policy) -> Progress {
    sleep(MINUTE).await;
    redriver(rig).step(policy, &CancellationToken::new()).await.unwrap()
}

/// Takes steps, with the consumer at work between them. Gives the size of each wave.
async fn minutes(rig: &Rig, policy: &Policy, count: u32) -> Vec<u64> {
    let mut waves = Vec::new();
    for _ in 0..count {
        if let Progress::Replayed { count, .. } = step(rig, policy).await {
            waves.push(count);
        }
        rig.consumer.drain().await;
    }
    waves
}

async fn audits(rig: &Rig) -> Vec<Audit> {
    let (journals, mut audits) = (rig.journals(), Vec::new());
    for run in journals.runs().await.unwrap() {
        audits.push(journals.audit(&run, |_| Ok::<_, Error>(())).await.unwrap());
    }
    audits
}

fn sent(rig: &Rig) -> u64 {
    rig.sqs.tally(&rig.queue).sent
}

async fn store_guard(table: &Embedded, queue: &str, guard: Value) {
    let key = format!("guard#{queue}");
    let before = table.get(&key).await.unwrap();
    assert!(table.compare_and_swap(&key, before.as_deref(), Some(&guard.to_string()), None).await.unwrap());
}

fn open_breaker(next_probe: Timestamp) -> Value {
    json!({ "v": 1, "breaker": { "outage": { "holds_fresh": true, "next_probe": next_probe } } })
}

#[tokio::test(start_paused = true)]
async fn after_a_fix_it_widens_until_exactly_the_chosen_are_replayed_in_one_journal() {
    let rig = Rig::new("orders");
    let (others, chosen) = (rig.park_many("k", 40, "KeyError"), rig.park_many("p", 500, "Poison"));
    assert_eq!(minutes(&rig, &fixed(1), 10).await, [1, 4, 16, 64, 256, 159]);
    assert_eq!((sorted(rig.consumer.handled_bodies()), sorted(rig.dead())), (sorted(chosen), sorted(others)));

    let [audit] = &audits(&rig).await[..] else { panic!("one run") };
    assert_eq!((audit.ending, audit.tally.replayed, audit.tally.removed), (Some(Ending::Finished), 500, 500));
    assert_eq!((audit.terms.automatic.as_ref(), &*audit.sessions[0].who), (Some(&rig.queue), "the schedule"));
    assert!(!std::fs::read_to_string(&audit.journal).unwrap().contains("stayed"));
}

#[tokio::test(start_paused = true)]
async fn while_the_bug_is_there_three_are_tried_and_no_more_until_a_new_policy_or_a_new_day() {
    for name in ["orders", "orders.fifo"] {
        let rig = Rig::new(name);
        rig.park_many("p", 100, "Poison");
        rig.consumer.fail(Some("p"));
        let (first, second) = (fixed(1), fixed(2));
        assert_eq!(minutes(&rig, &first, 10).await, [1, 1, 1], "{name}");
        assert_eq!(audits(&rig).await[0].ending, Some(Ending::ComingBack));

        let receives = rig.sqs.counts().receive;
        sleep(MINUTE * (DAY - 20)).await;
        assert!(matches!(step(&rig, &first).await, Progress::Resting { .. }));
        assert_eq!(rig.sqs.counts().receive, receives);
        assert_eq!(minutes(&rig, &first, 30).await, [1, 1, 1], "{name}");

        rig.consumer.fail(None);
        assert_eq!(minutes(&rig, &second, 10).await.iter().sum::<u64>(), 100, "{name}");
        assert_eq!(rig.dead(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_bad_message_does_not_stop_the_rest_and_is_not_tried_again_that_day() {
    let rig = Rig::new("orders");
    rig.park("bad", "Poison");
    rig.park_many("p", 30, "Poison");
    rig.consumer.fail(Some("bad"));
    minutes(&rig, &fixed(1), 15).await;
    assert_eq!((rig.dead(), sent(&rig)), (vec!["bad".into()], 31));
    assert_eq!(audits(&rig).await[0].tally.stayed_for(Why::CameBack), 1);

    rig.park("newer", "Poison");
    minutes(&rig, &fixed(1), 15).await;
    assert_eq!((rig.dead(), sent(&rig)), (vec!["bad".into()], 32));
}

#[tokio::test(start_paused = true)]
async fn a_bug_that_returns_part_of_the_way_stops_it() {
    let rig = Rig::new("orders");
    rig.park_many("p", 500, "Poison");
    assert_eq!(minutes(&rig, &fixed(1), 3).await, [1, 4, 16]);
    rig.consumer.fail(Some("p"));
    assert_eq!(minutes(&rig, &fixed(1), 10).await, [64]);
    assert_eq!(rig.dead().len(), 479);
}

#[tokio::test(start_paused = true)]
async fn a_policy_with_no_filter_costs_no_receive() {
    let rig = Rig::new("orders");
    rig.park_many("p", 5, "Poison");
    for policy in [Policy::stock().unwrap(), policy("[[rule]]\nname = 'a'\nerror-type = 'A'\nclass = 'permanent'")] {
        assert_eq!(step(&rig, &policy).await, Progress::NoFilter);
    }
    assert_eq!((rig.sqs.counts().receive, rig.folder.path().join("journals").exists()), (0, false));
}

#[tokio::test(start_paused = true)]
async fn it_looks_only_when_the_queue_has_changed_and_ever_less_often_if_that_finds_nothing() {
    let (rig, policy) = (Rig::new("orders"), fixed(1));
    rig.park_many("k", 5, "KeyError");
    assert_eq!(step(&rig, &policy).await, Progress::NothingChosen { held_back: vec![] });
    let receives = rig.sqs.counts().receive;
    for _ in 0..120 {
        assert_eq!(step(&rig, &policy).await, Progress::Idle);
    }
    assert_eq!(rig.sqs.counts().receive, receives);

    let mut looks = 0;
    for _ in 0..180 {
        rig.park("k", "KeyError");
        looks += u32::from(step(&rig, &policy).await != Progress::Idle);
    }
    assert_eq!((looks, audits(&rig).await.len()), (5, 0));
    rig.park("p", "Poison");
    assert_eq!(minutes(&rig, &policy, 62).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_waits_for_an_age_is_asked_again_at_that_age() {
    let (rig, policy) = (Rig::new("orders"), filter(1, "age = '> 2h'"));
    rig.park("p", "Poison");
    step(&rig, &policy).await;
    for _ in 0..115 {
        assert_eq!(step(&rig, &policy).await, Progress::Idle);
    }
    assert_eq!(minutes(&rig, &policy, 7).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_is_not_running_gets_one_message() {
    for backlog in [0, 5] {
        let (rig, policy) = (Rig::new("orders"), fixed(1));
        rig.produce(&vec!["waiting"; backlog]);
        rig.park_many("p", 50, "Poison");
        for _ in 0..180 {
            step(&rig, &policy).await;
        }
        assert_eq!((rig.dead().len(), audits(&rig).await[0].ending), (49, Some(Ending::Waiting)));
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_busy_queue_it_goes_past_five_only_when_they_have_had_the_time_that_they_took_to_fail() {
    let (rig, policy) = (Rig::new("orders"), fixed(1));
    sleep(MINUTE * 120).await;
    for number in 0..50 {
        let context = rig.context("Poison");
        let slow =
            Context { reason: Some(Reason::Exhausted), first_received_at: Some(context.at - MINUTE * 80), ..context };
        rig.park_with(&Content::new(format!("p{number}")), &slow);
    }
    let mut waves = Vec::new();
    for minute in 0..125 {
        rig.produce(&["fresh"]);
        if let Progress::Replayed { count, .. } = step(&rig, &policy).await {
            waves.push((minute, count));
        }
        rig.consumer.drain().await;
    }
    assert_eq!(waves, [(0, 1), (15, 4), (115, 16)]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_holds_it_and_cuts_a_wave_short_but_a_breaker_that_was_left_open_does_not() {
    let (rig, policy) = (Rig::new("orders"), fixed(1));
    let (table, clock) = (&rig.consumer.store, rig.sqs.clock());
    rig.park_many("p", 200, "Poison");
    rig.produce(&["held"]);
    store_guard(table, &rig.queue, open_breaker(clock.now())).await;
    assert_eq!((step(&rig, &policy).await, rig.sqs.counts().receive), (Progress::Outage, 0));
    sleep(MINUTE * 20).await;
    assert_eq!(minutes(&rig, &policy, 3).await, [1, 4, 16]);

    sleep(MINUTE).await;
    let (mut slow, stop) = (redriver(&rig), CancellationToken::new());
    slow.settings.rate = 1.0;
    let (progress, ()) = tokio::join!(slow.step(&policy, &stop), async {
        sleep(Duration::from_secs(10)).await;
        store_guard(table, &rig.queue, open_breaker(clock.now())).await;
    });
    assert!(matches!(progress, Ok(Progress::Replayed { count: 1..20, .. })), "{progress:?}");
    assert_eq!((step(&rig, &policy).await, rig.sqs.depth(&rig.dlq).hidden), (Progress::Outage, 0));

    store_guard(table, &rig.queue, json!({ "v": 1 })).await;
    minutes(&rig, &policy, 10).await;
    assert_eq!((rig.dead().len(), sent(&rig), audits(&rig).await.len()), (0, 201, 1));
}

#[tokio::test(start_paused = true)]
async fn it_keeps_to_the_guards_of_a_manual_redrive_and_to_its_own_queue() {
    let rig = Rig::new("orders");
    let neighbour = rig.sqs.create("refunds");
    let redrive = rig.sqs.spec(&rig.queue).unwrap().redrive;
    rig.sqs.configure(&neighbour, |spec| spec.redrive = redrive);
    for (body, context) in [
        ("worn", Context { redrives: 3, ..rig.context("Poison") }),
        ("old", Context { idempotency_window_s: Some(1), ..rig.context("Poison") }),
        ("forged", Context { source: "elsewhere".into(), ..rig.context("Poison") }),
        ("theirs", Context { source: neighbour.clone(), ..rig.context("Poison") }),
        ("junk", rig.context("Junk")),
        ("ours", rig.context("Poison")),
    ] {
        rig.park_with(&Content::new(body), &context);
    }
    let rules = "[[redrive]]\nname = 'junk'\nerror-type = 'Junk'\naction = 'discard'\n\
                 [[redrive]]\nname = 'fixed'\nerror-type = 'Poison'\naction = 'redrive'";
    minutes(&rig, &policy(rules), 10).await;
    assert_eq!((rig.consumer.handled_bodies(), rig.dead().len()), (vec!["ours".into()], 5));
    let reasons: Vec<_> = audits(&rig).await[0].tally.stayed.iter().map(|stayed| stayed.why).collect();
    assert_eq!(reasons, [Why::RedriveLimit, Why::PastWindow, Why::UnprovenSource, Why::DiscardRefused]);
}

#[tokio::test(start_paused = true)]
async fn a_repair_is_sent_once_and_its_original_stays() {
    let (rig, policy) = (Rig::new("orders"), repairing("mended").policy.unwrap());
    let originals = rig.park_many("p", 6, "Poison");
    assert_eq!(minutes(&rig, &policy, 10).await, [1, 4, 1]);
    sleep(MINUTE * DAY).await;
    assert_eq!(minutes(&rig, &policy, 10).await, [0; 0]);
    assert_eq!((rig.consumer.handled_bodies(), sorted(rig.dead())), (vec!["mended".to_owned(); 6], originals));
}

#[tokio::test(start_paused = true)]
async fn a_parked_key_goes_back_whole_and_in_order() {
    let rig = Rig::ordered("orders.fifo", Order::ParkKey);
    let bodies = ["a-bad", "a1", "a2", "a3", "a4", "a5", "a6"];
    rig.consumer.fail(Some("bad"));
    rig.produce(&bodies);
    rig.consumer.drain().await;
    rig.consumer.fail(None);
    assert_eq!(minutes(&rig, &fixed(1), 5).await, [7]);
    assert_eq!(rig.consumer.handled_bodies(), bodies);
}

#[tokio::test(start_paused = true)]
async fn steps_that_overlap_or_are_killed_replay_nothing_twice() {
    let (rig, policy, stop) = (Rig::new("orders"), fixed(1), CancellationToken::new());
    let all = rig.park_many("p", 120, "Poison");
    rig.sqs.set_latency(Duration::from_millis(10));
    sleep(MINUTE).await;
    let (one, other) = (redriver(&rig), redriver(&rig));
    let (first, second) = tokio::join!(one.step(&policy, &stop), other.step(&policy, &stop));
    assert!(matches!((first, second), (Ok(Progress::Replayed { count: 1, .. }), Ok(Progress::Busy))));
    assert_eq!(other.step(&policy, &stop).await.unwrap(), Progress::Waiting);

    rig.consumer.drain().await;
    rig.sqs.fail(Op::Delete, Fault::Hang);
    sleep(MINUTE).await;
    assert!(timeout(Duration::from_secs(15), one.step(&policy, &stop)).await.is_err());
    rig.sqs.heal();
    assert_eq!(rig.dead().len(), 119);
    minutes(&rig, &policy, 15).await;
    assert_eq!((sorted(rig.consumer.handled_bodies()), rig.dead()), (sorted(all), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_not_repeated_every_minute_and_the_work_goes_on_once_it_is_mended() {
    let (rig, policy, stop) = (Rig::new("orders"), fixed(1), CancellationToken::new());
    rig.park_many("p", 10, "Poison");
    rig.sqs.fail(Op::Send, Fault::denied());
    let mut failures = 0;
    for _ in 0..120 {
        sleep(MINUTE).await;
        failures += u32::from(redriver(&rig).step(&policy, &stop).await.is_err());
    }
    assert!((1..=5).contains(&failures), "{failures}");
    rig.sqs.heal();
    assert_eq!(minutes(&rig, &policy, 130).await, [1, 4, 5]);
}

#[tokio::test(start_paused = true)]
async fn taking_the_filter_away_ends_the_run() {
    let rig = Rig::new("orders");
    rig.park_many("p", 50, "Poison");
    assert_eq!(minutes(&rig, &fixed(1), 2).await, [1, 4]);
    assert_eq!(minutes(&rig, &Policy::stock().unwrap(), 5).await, [0; 0]);
    assert_eq!(audits(&rig).await[0].ending, Some(Ending::Interrupted));
    assert_eq!(minutes(&rig, &fixed(1), 2).await, [1, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_version_whose_trial_failed_stays_stopped_when_it_is_published_again() {
    let (rig, first, second) = (Rig::new("orders"), fixed(1), fixed(2));
    rig.park_many("p", 50, "Poison");
    rig.consumer.fail(Some("p"));
    for (policy, waves) in [(&first, 3), (&second, 3), (&first, 0), (&second, 0)] {
        assert_eq!(minutes(&rig, policy, 10).await.len(), waves);
    }
}

#[tokio::test]
async fn publishing_another_policy_cuts_a_wave_short() {
    let (rig, stop) = (Rig::new("orders"), CancellationToken::new());
    rig.park_many("p", 200, "Poison");
    let (file, rules) =
        (rig.folder.path().join("policy.wasm"), "[[redrive]]\nname = 'all'\nredrives = '< 1'\naction = 'redrive'");
    std::fs::write(&file, with_settings(STOCK_WASM, &backstop_rules::compile(rules).unwrap()).unwrap()).unwrap();
    let settings = Settings { policy: file.to_str().unwrap().parse().unwrap(), ..Settings::default() };
    let (live, mut redrive) = (LivePolicy::new(settings, Default::default()), redriver(&rig));
    for _ in 0..3 {
        rig.sqs.skip(MINUTE);
        redrive.follow(&live, &stop).await.unwrap();
        rig.consumer.drain().await;
    }

    rig.sqs.skip(MINUTE);
    redrive.settings.rate = 0.5;
    // A server would spawn it, so it has to be `Send`.
    let wave = tokio::spawn(async move { redrive.follow(&live, &stop).await });
    while rig.replayed().is_empty() && !wave.is_finished() {
        sleep(Duration::from_millis(20)).await;
    }
    std::fs::write(&file, STOCK_WASM).unwrap();
    let progress = wave.await.unwrap();
    assert!(matches!(progress, Ok(Progress::Replayed { count: 1..64, .. })), "{progress:?}");
}
