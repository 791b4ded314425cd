//! Healthy traffic.

use std::collections::BTreeSet;

use crate::Fixture;
use crate::rig::{Rig, numbered};

/// Each message is handled once, under an id of its own, and a stop keeps that progress.
pub async fn handled_messages_do_not_come_again<F: Fixture>() {
    let (rig, names) = (Rig::<F>::unordered().await, numbered("m", 60));
    rig.send(&names).await;
    let consumer = rig.consume(|_, _| Ok(()));
    consumer.until("all are handled", |record| record.handled().len() == names.len()).await;
    let record = consumer.stop().await;

    assert_eq!(record.names(), names);
    assert!(record.calls.iter().all(|call| call.attempt == 1));
    assert_eq!(record.calls.iter().map(|call| call.message.id()).collect::<BTreeSet<_>>().len(), names.len());
    assert_eq!(rig.drain(0).await, [""; 0]);
    assert_eq!(rig.parked_names().await, [""; 0]);
}

/// Nothing is lost as a worker joins and another leaves.
pub async fn two_workers_share_a_queue<F: Fixture>() {
    let (rig, names) = (Rig::<F>::unordered().await, numbered("m", 60));
    rig.send(&names[..20]).await;
    let first = rig.consume(|_, _| Ok(()));
    first.until("the first has begun", |record| !record.calls.is_empty()).await;
    let second = rig.consume(|_, _| Ok(()));
    rig.send(&names[20..40]).await;
    let by_first = first.stop().await.handled();
    rig.send(&names[40..]).await;

    let rest: Vec<_> = names.iter().filter(|name| !by_first.contains(name)).collect();
    second.until("it has handled the rest", |record| rest.iter().all(|name| record.handled().contains(name))).await;
    second.stop().await;
    assert_eq!(rig.parked_names().await, [""; 0]);
}
