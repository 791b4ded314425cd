//! Each key keeps its order, and holds up no other.

use std::sync::Arc;

use backstop_driver::{Broker, ParkedKeys, Sink};
use backstop_engine::{Attribute, Content, Job, Order, Outgoing};
use backstop_tests::eventually;
use futures_util::future::join_all;
use rdkafka::Offset;

use crate::cluster::{Cluster, Record};
use crate::workers::{Call, Group, keyed, poison, retry_in, values};

/// The stuck key has more records than a worker keeps in memory, spread among those of other keys.
#[tokio::test(flavor = "multi_thread")]
async fn a_stuck_key_delays_no_other_and_a_restart_repeats_under_one_percent() {
    const EACH: usize = 25_000;
    let group = Group::new(Cluster::shared(), 1);
    let pair =
        |n: usize| [Record::new("stuck", format!("s{n}")), Record::new(format!("k{}", n % 500), format!("h{n}"))];
    group.produce(&(0..EACH).flat_map(pair).collect::<Vec<_>>());
    let script = |job: &Job| if job.message.body() == "s0" { retry_in(1) } else { Ok(()) };
    let count = |calls: &[Call], letter| calls.iter().filter(|call| call.value.starts_with(letter)).count();

    let worker = group.work(script).await;
    worker.until_handled(EACH).await;
    let first = worker.stop().await;
    assert_eq!(count(&first, 'h'), EACH);
    assert!(first.iter().all(|call| call.value == "s0" || call.value.starts_with('h')));
    assert_eq!(group.committed().0, Offset::Offset(0));

    group.produce(&[Record::new("stuck", format!("s{EACH}")), Record::new("k0", "new")]);
    let worker = group.work(script).await;
    worker.until("it has gone on", |calls| ["s0", "new"].iter().all(|value| values(calls).contains(value))).await;
    let second = worker.stop().await;
    assert!(second.iter().all(|call| call.value == "new" || call.value == "s0" && call.attempt > 1), "{second:?}");

    let worker = group.work(|_| Ok(())).await;
    worker.until_handled(EACH + 1).await;
    group.until_drained().await;
    assert!(values(&worker.stop().await) == (0..=EACH).map(|n| format!("s{n}")).collect::<Vec<_>>());
}

/// A commit's metadata has room for about 400 of them.
#[tokio::test(flavor = "multi_thread")]
async fn a_restart_with_thousands_of_failing_keys_repeats_nothing_and_keeps_their_attempts() {
    const EACH: usize = 2000;
    let group = Group::new(Cluster::shared(), 1);
    let pair = |n: usize| ["f", "h"].map(|kind| Record::new(format!("{kind}{n}"), format!("{kind}{n}")));
    group.produce(&(0..EACH).flat_map(pair).collect::<Vec<_>>());
    let worker = group.work(|job| if job.message.body().starts_with('f') { retry_in(5) } else { Ok(()) }).await;
    worker.until_handled(EACH).await;
    let kafka = group.open().await;
    eventually("a running worker has stored it all", async || {
        let depth = kafka.describe(kafka.id()).await.map(|info| (info.depth.visible, info.depth.hidden));
        depth == Ok((0, EACH as u64))
    })
    .await;
    worker.stop().await;

    let worker = group.work(|_| Ok(())).await;
    group.until_drained().await;
    let calls = worker.stop().await;
    assert_eq!(calls.len(), EACH);
    assert!(calls.iter().all(|call| call.value.starts_with('f') && call.attempt > 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_of_one_partition_run_at_once() {
    let group = Group::new(Cluster::shared(), 1);
    group.produce(&keyed(&["a1", "a2", "b1", "c1"]));
    let worker = group.work_slowly(std::time::Duration::from_hours(1), |_| Ok(())).await;
    worker.until("three are running", |calls| calls.len() >= 3).await;
    worker.until("the second of a key is not among them", |calls| !values(calls).contains(&"a2")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_order_a_key_goes_on_past_its_retry() {
    let mut group = Group::new(Cluster::shared(), 1);
    group.settings.order = Order::None;
    group.produce(&keyed(&["a1", "a2"]));
    let worker = group.work(|job| if job.message.body() == "a1" { retry_in(3600) } else { Ok(()) }).await;
    worker.until("both have run", |calls| calls.len() == 2).await;
    worker.stop().await;
    assert_eq!(group.committed(), (Offset::Offset(2), String::new()));
    assert_eq!(group.cluster.records(&group.topics.retries[3]).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn under_stall_a_key_waits_for_a_fix_and_nothing_is_parked() {
    let mut group = Group::new(Cluster::shared(), 1);
    group.settings.order = Order::Stall;
    group.settings.guard.min_hold = std::time::Duration::from_secs(1);
    group.produce(&keyed(&["a1", "a2", "b1"]));
    let worker = group.work(|job| if job.message.body() == "a1" { poison() } else { Ok(()) }).await;
    worker.until("it has been tried again", |calls| calls.iter().any(|call| call.attempt > 1)).await;
    worker.until_handled(1).await;
    assert!(!values(&worker.stop().await).contains(&"a2"));

    let worker = group.work(|_| Ok(())).await;
    group.until_drained().await;
    assert_eq!(values(&worker.stop().await), ["a1", "a2"]);
    assert_eq!(group.parked(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn under_park_key_later_records_follow_until_the_key_is_replayed() {
    let mut group = Group::new(Cluster::shared(), 2);
    group.settings.order = Order::ParkKey;
    group.produce(&keyed(&["a1", "a2", "a3", "b1"]));
    let worker = group.work(|job| if job.message.body() == "a2" { poison() } else { Ok(()) }).await;
    group.until_drained().await;
    assert!(!values(&worker.stop().await).contains(&"a3"));

    // Another worker knows of the key only from the cluster.
    group.produce(&keyed(&["a4"]));
    let worker = group.work(|_| Ok(())).await;
    group.until_drained().await;
    assert_eq!(group.parked(), ["a2", "a3", "a4"]);

    let kafka = group.open().await;
    for Record { key, value, headers } in group.cluster.records(&group.topics.dead_letters) {
        let text = |(name, value): (String, Option<Vec<u8>>)| {
            (name, Attribute::text(String::from_utf8(value.unwrap()).unwrap()))
        };
        let attributes = headers.into_iter().map(text).collect();
        let replay =
            Outgoing::from(Content { key: key.map(Into::into), body: value.into(), attributes, ..Content::default() });
        assert_eq!(kafka.requeue(kafka.id(), &[&replay]).await, Ok(vec![Ok(())]));
    }
    let store = kafka.own_store().unwrap();
    let keys = ParkedKeys::new(&*store, kafka.id());
    eventually("the key is free", async || keys.get("a").await.unwrap().waiting().is_empty()).await;
    group.produce(&keyed(&["a5"]));
    worker.until_handled(4).await;
    assert_eq!(values(&worker.stop().await), ["a2", "a3", "a4", "a5"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_instances_that_race_to_change_a_value_one_wins_each_time() {
    let group = Group::new(Cluster::shared(), 1);
    let count_to_five = async |kafka: Arc<dyn Broker>| {
        let (store, mut wins) = (kafka.own_store().unwrap(), 0);
        while wins < 5 {
            let old = store.get("count").await.unwrap();
            let new = (old.as_ref().map_or(0, |old| old.parse().unwrap()) + 1).to_string();
            wins += u32::from(store.compare_and_swap("count", old.as_deref(), Some(&new), None).await.unwrap());
        }
    };
    join_all((0..3).map(async |_| count_to_five(Arc::new(group.open().await)).await)).await;
    assert_eq!(group.open().await.own_store().unwrap().get("count").await, Ok(Some("15".into())));
    let last = group.cluster.records(&group.topics.state).pop().unwrap();
    assert_eq!(last.value, Some("15".into()), "compaction keeps the last record");
}
