//! Runs that are cut short.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use backstop_dlq::{CancellationToken, Disposition, Ending, Error, Plan};
use backstop_driver::Error as QueueError;
use backstop_sim::{Fault, Op};
use tokio::time::timeout;

use crate::rig::{Rig, by_error, redrive, sorted};

/// Drops a run once the `nth` call of its kind has taken effect, as `kill -9` would.
async fn kill_after(rig: &Rig, plan: &Plan, op: Op, nth: u32) {
    let mut calls = 0;
    rig.sqs.inject(move |call| {
        calls += u32::from(call.op == op);
        (call.op == op && calls == nth).then_some(Fault::HangAfter)
    });
    let (queue, journals) = (rig.open().await, rig.journals());
    assert!(timeout(Duration::from_secs(15), queue.run(plan, &journals, |_| {})).await.is_err());
    rig.sqs.heal();
}

#[tokio::test(start_paused = true)]
async fn a_killed_run_resumes_with_nothing_lost_and_only_what_was_in_flight_repeated() {
    for name in ["orders", "orders.fifo"] {
        for (op, nth) in [Op::Receive, Op::Send, Op::Delete].into_iter().flat_map(|op| [(op, 1), (op, 9)]) {
            let rig = Rig::new(name);
            let kept = rig.park_many("k", 5, "KeyError");
            let chosen = ["a", "b", "c"].map(|group| rig.park_many(group, 60, "Ledger")).concat();
            let plan = Plan { filter: by_error("Ledger"), ..Plan::default() };
            kill_after(&rig, &plan, op, nth).await;
            let report = rig.run(&plan).await;

            let case = format!("{name}, {op:?} {nth}");
            assert_eq!((report.resumed, report.tally.replayed, rig.dead()), (true, 180, kept), "{case}");
            assert_eq!(rig.journals().runs().await.unwrap().len(), 1, "{case}");
            let mut replayed = rig.replayed();
            let repeats = replayed.len() - 180;
            assert!(repeats <= if op == Op::Send && name == "orders" { 10 } else { 0 }, "{case}: {repeats}");
            if name == "orders.fifo" {
                replayed.sort_by_key(|body| body.as_bytes()[0]);
                assert_eq!(replayed, chosen, "{case}");
            }
            assert_eq!(HashSet::<String>::from_iter(replayed), HashSet::from_iter(chosen), "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn another_command_deletes_what_a_failed_run_had_replayed_and_does_not_send_it_again() {
    let rig = Rig::new("orders");
    let all = rig.park_many("m", 30, "KeyError");
    rig.sqs.fail(Op::Delete, Fault::denied());
    assert!(rig.open().await.run(&redrive(|redrive| redrive.rate = None), &rig.journals(), |_| {}).await.is_err());
    rig.sqs.heal();
    let sent = rig.replayed().len() as u64;

    let report = rig.run(&Plan { filter: by_error("KeyError"), ..Plan::default() }).await;
    assert_eq!((sorted(rig.replayed()), rig.dead()), (sorted(all), vec![]));
    assert!(sent > 0 && !report.resumed);
    assert_eq!((report.tally.deleted, report.tally.replayed), (sent, 30 - sent));
}

#[tokio::test(start_paused = true)]
async fn a_resumed_sample_is_no_larger_and_a_torn_line_does_no_harm() {
    let rig = Rig::new("orders");
    rig.park_many("m", 100, "KeyError");
    let plan = Plan { limit: Some(40), ..Plan::default() };
    kill_after(&rig, &plan, Op::Delete, 3).await;
    let run = rig.journals().runs().await.unwrap().remove(0);
    let audit = async || rig.journals().audit(&run, |_| Ok::<_, Error>(())).await.unwrap();
    let mut file = std::fs::File::options().append(true).open(audit().await.journal).unwrap();
    file.write_all(br#"{"event":"fate","at":"20"#).unwrap();
    assert_eq!(audit().await.ending, None);

    rig.run(&plan).await;
    assert_eq!((rig.replayed().len(), rig.dead().len()), (40, 60));
    assert_eq!(
        (audit().await.ending, audit().await.sessions.len(), audit().await.tally.replayed),
        (Some(Ending::Finished), 2, 40)
    );
    assert!(!rig.run(&plan).await.resumed);
}

#[tokio::test(start_paused = true)]
async fn a_refused_send_deletes_nothing_and_a_refused_delete_is_finished_later() {
    for op in [Op::Send, Op::Delete] {
        let rig = Rig::new("orders");
        let (all, plan) = (rig.park_many("m", 30, "KeyError"), redrive(|redrive| redrive.rate = None));
        rig.sqs.fail(op, Fault::denied());
        let failed = rig.open().await.run(&plan, &rig.journals(), |_| {}).await;
        assert!(matches!(failed, Err(Error::CutShort { report, .. }) if report.ending == Ending::Failed));
        assert_eq!(rig.sqs.depth(&rig.dlq).visible, 30);

        rig.sqs.heal();
        assert!(rig.run(&plan).await.resumed);
        assert_eq!((sorted(rig.replayed()), rig.dead()), (sorted(all), vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_run_leaves_nothing_hidden_and_a_live_one_is_not_joined() {
    let rig = Rig::new("orders");
    rig.park_many("m", 500, "KeyError");
    let stop = CancellationToken::new();
    let (queue, journals, plan) = (rig.open().await.cancelled_by(&stop), rig.journals(), Plan::default());
    let second = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let refusal = rig.open().await.run(&plan, &journals, |_| {}).await.err();
        stop.cancel();
        refusal
    };
    let mut replays = 0;
    let first = queue
        .run(&plan, &journals, |fate| replays += u64::from(matches!(fate.disposition, Disposition::Replayed { .. })));
    let (first, refusal) = tokio::join!(first, second);
    assert!(refusal.unwrap().to_string().contains("another process"));
    assert_eq!(first.unwrap().ending, Ending::Interrupted);
    assert_eq!((rig.sqs.depth(&rig.dlq).visible, rig.replayed().len() as u64), (500 - replays, replays));
    assert!((90..120).contains(&replays), "{replays}");
}

#[tokio::test(start_paused = true)]
async fn no_mix_of_faults_and_kills_loses_a_message_or_reorders_a_group() {
    for seed in 0..40 {
        let (mut random, fifo) = (fastrand::Rng::with_seed(seed), seed % 2 == 1);
        let rig = Rig::new(if fifo { "orders.fifo" } else { "orders" });
        let kept = rig.park_many("k", 8, "KeyError");
        let chosen = ["a", "b", "c"].map(|group| rig.park_many(group, 35, "Ledger")).concat();
        let plan = Plan { filter: by_error("Ledger"), ..Plan::default() };
        let mut dice = random.fork();
        rig.sqs.set_latency(Duration::from_millis(10));
        rig.sqs.inject(move |call| {
            let entry = Fault::FailEntries(vec![dice.usize(..3)], QueueError::Unavailable("InternalError".into()));
            let faults =
                [Fault::unavailable(), Fault::denied(), Fault::DropAnswer, Fault::Hang, Fault::HangAfter, entry];
            faults.get(dice.usize(..60)).cloned().filter(|_| call.op != Op::Describe)
        });
        for _ in 0..4 {
            let (queue, journals) = (rig.open().await, rig.journals());
            timeout(Duration::from_millis(random.u64(..3000)), queue.run(&plan, &journals, |_| {})).await.ok();
            tokio::time::sleep(Duration::from_secs(random.u64(..30))).await;
        }
        rig.sqs.heal();
        tokio::time::sleep(Duration::from_secs(20)).await;
        rig.run(&plan).await;

        let (mut replayed, mut seen) = (rig.replayed(), HashSet::new());
        replayed.retain(|body| seen.insert(body.clone()));
        replayed.sort_by_key(|body| (body.as_bytes()[0], (!fifo).then(|| body[1..].parse::<u32>().unwrap())));
        assert_eq!((replayed, rig.dead()), (chosen, kept), "seed {seed}");
    }
}
