//! Queues that keep order within a group.

use crate::Fixture;
use crate::consumer::Record;
use crate::policy::{FLAKY, POISON, fail};
use crate::rig::Rig;

/// The name in each call for `group`, in order.
fn calls_in<'a>(record: &'a Record, group: &str) -> Vec<&'a str> {
    record.calls.iter().map(|call| &*call.name).filter(|name| name.starts_with(group)).collect()
}

/// Nothing behind a failing message is run until it has succeeded.
pub async fn groups_keep_their_order_through_retries<F: Fixture>() {
    let rig = Rig::<F>::ordered().await;
    let names = ["a1", "b1", "c1", "a2", "b2", "c2", "a3", "b3", "c3", "a4"];
    rig.send(&names).await;
    let consumer = rig.consume(|name, call| match (name, call) {
        ("a2", 1 | 2) | ("b1", 1) => fail(FLAKY),
        _ => Ok(()),
    });
    consumer.until("all are handled", |record| record.handled().len() == names.len()).await;
    let record = consumer.stop().await;

    assert_eq!(calls_in(&record, "a"), ["a1", "a2", "a2", "a2", "a3", "a4"]);
    assert_eq!(calls_in(&record, "b"), ["b1", "b1", "b2", "b3"]);
    assert_eq!(calls_in(&record, "c"), ["c1", "c2", "c3"]);
}

/// The dead letter keeps its group, and can be replayed into it.
pub async fn a_group_goes_on_after_a_park<F: Fixture>() {
    let rig = Rig::<F>::ordered().await;
    rig.send(&["a1", "a2", "a3"]).await;
    let consumer = rig.consume(|name, _| if name == "a2" { fail(POISON) } else { Ok(()) });
    consumer.until("all are settled", |record| record.parked == 1 && record.handled().len() == 2).await;
    let record = consumer.stop().await;
    assert_eq!(calls_in(&record, "a"), ["a1", "a2", "a3"]);

    let [letter] = &rig.letters().await[..] else { panic!("there is not exactly one dead letter") };
    assert_eq!(letter.content().group, record.calls_of("a2")[0].message.content().group);
    assert_eq!(rig.run(&Default::default()).await.tally.replayed, 1);
    assert_eq!(rig.drain(1).await, ["a2"]);
}
