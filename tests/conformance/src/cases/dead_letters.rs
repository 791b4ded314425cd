//! Looking at dead letters, and replaying them.

use backstop_dlq::{Filter, Plan};
use backstop_driver::Purpose;

use crate::Fixture;
use crate::policy::{FLAKY, POISON, fail};
use crate::rig::Rig;

pub(super) const LEDGER: &str = "LedgerClosed";
const PARKED: [&str; 5] = ["k1", "l1", "k2", "l2", "l3"];

/// Parks `k1` and `k2` as poison, and `l1` to `l3` on the ledger.
pub(super) async fn with_two_causes<F: Fixture>() -> Rig<F> {
    let rig = Rig::<F>::unordered().await;
    rig.send(&PARKED).await;
    let consumer = rig.consume(|name, _| fail(if name.starts_with('l') { LEDGER } else { POISON }));
    consumer.until("all are parked", |record| record.parked == PARKED.len()).await;
    consumer.stop().await;
    rig
}

/// Each look finds the same.
pub async fn a_summary_groups_by_cause_and_changes_nothing<F: Fixture>() {
    let rig = with_two_causes::<F>().await;
    for _ in 0..3 {
        let queue = rig.dead_letters(Purpose::Look).await;
        let summary = queue.summary(&Filter::default(), || {}).await.expect("the dead letters can be read");
        let causes: Vec<_> = summary.causes.iter().map(|counted| (&*counted.cause.rule, counted.count)).collect();
        assert_eq!(causes, [("ledgerclosed", 3), ("poison", 2)]);
        assert_eq!((summary.duplicates, summary.sources.len()), (0, 1));
    }
    assert_eq!(rig.drain(0).await, [""; 0]);
}

/// What was replayed is gone for every operator, and what lay between stays.
pub async fn a_redrive_sends_back_only_what_was_chosen<F: Fixture>() {
    let rig = with_two_causes::<F>().await;
    let first_ids: Vec<_> = rig.letters().await.iter().map(|letter| letter.id().to_owned()).collect();
    let plan = Plan { filter: Filter { errors: vec![LEDGER.into()], ..Filter::default() }, ..Plan::default() };
    let tally = rig.run(&plan).await.tally;
    assert_eq!((tally.replayed, tally.removed), (3, 3));
    assert_eq!(rig.parked_names().await, ["k1", "k2"]);
    assert_eq!(rig.run(&plan).await.tally.replayed, 0);

    let consumer = rig.consume(|name, _| if name == "l3" { fail(LEDGER) } else { Ok(()) });
    consumer.until("the replays are settled", |record| record.parked == 1 && record.handled().len() == 2).await;
    let record = consumer.stop().await;
    assert_eq!(record.names(), ["l1", "l2", "l3"]);
    for call in &record.calls {
        assert!(first_ids.iter().any(|id| id == call.message.id()), "{} has a new id", call.name);
        assert_eq!((call.attempt, call.message.redrives()), (1, 1));
    }
    assert_eq!(rig.letters().await.iter().map(|letter| letter.redrives()).collect::<Vec<_>>(), [0, 0, 1]);
}

/// A replay needs no consent, and any other consumer of the same messages gets each only once.
pub async fn retries_and_redrives_reach_no_other_consumer<F: Fixture>() {
    let rig = Rig::<F>::unordered().await;
    let bystander = rig.bystander().await;
    rig.send(&["bad", "flaky"]).await;
    let consumer = rig.consume(|name, call| match (name, call) {
        ("bad", 1) => fail(POISON),
        ("flaky", 1) => fail(FLAKY),
        _ => Ok(()),
    });
    consumer.until("one is parked", |record| record.parked == 1).await;
    assert_eq!(rig.run(&Plan::default()).await.tally.replayed, 1);
    consumer.until("both are handled", |record| record.handled().len() == 2).await;
    assert_eq!(consumer.stop().await.names(), ["bad", "bad", "flaky", "flaky"]);

    if let Some(bystander) = bystander {
        assert_eq!(bystander.drain(2).await, ["bad", "flaky"]);
    }
}
