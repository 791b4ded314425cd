//! Outages and crashes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::sleep;

use crate::Fixture;
use crate::policy::{ATTEMPTS, DOWN, FLAKY, SHORT_WAIT, fail};
use crate::rig::{Rig, numbered};

/// Twice as long as the policy alone would take to park every message.
const OUTAGE: Duration = SHORT_WAIT.saturating_mul(2 * ATTEMPTS);

/// No more than the park budget is parked, and the rest are handled when the outage ends.
pub async fn an_outage_does_not_drain_the_queue<F: Fixture>() {
    let (mut rig, names) = (Rig::<F>::unordered().await, numbered("m", 40));
    rig.settings.guard.park_budget = 2;
    rig.send(&names).await;
    let mended = Arc::new(AtomicBool::new(false));
    let is_up = mended.clone();
    let consumer = rig.consume(move |_, _| if is_up.load(Ordering::Relaxed) { Ok(()) } else { fail(DOWN) });
    consumer.until("the breaker opens", |record| record.breaker_opened_after.is_some()).await;
    sleep(OUTAGE).await;
    let has_probed = |calls, opened_after: Option<usize>| Some(calls) > opened_after;
    consumer.until("it has probed", |record| has_probed(record.calls.len(), record.breaker_opened_after)).await;

    mended.store(true, Ordering::Relaxed);
    consumer.until("all are settled", |record| record.handled().len() + record.parked >= names.len()).await;
    let (mut settled, parked) = (consumer.stop().await.handled(), rig.parked_names().await);
    assert!(parked.len() <= 2, "{parked:?} were parked");
    settled.extend(parked);
    settled.sort();
    assert_eq!(settled, names);
}

/// Progress past an unfinished message does not take that message with it.
pub async fn a_crash_loses_neither_running_nor_waiting_messages<F: Fixture>() {
    let (rig, healthy) = (Rig::<F>::unordered().await, numbered("m", 20));
    let first = rig.consume_or_hang(|name, _| match name {
        "hangs" => None,
        "flaky" => Some(fail(FLAKY)),
        _ => Some(Ok(())),
    });
    rig.send(&["hangs"]).await;
    first.until("one hangs", |record| !record.calls.is_empty()).await;
    rig.send(&["flaky"]).await;
    first.until("one waits", |record| record.retries > 0).await;
    rig.send(&healthy).await;
    first.until("some that came later are handled", |record| record.handled().len() >= 5).await;
    let before = first.crash().await;

    let unfinished = ["hangs", "flaky"].map(String::from).into_iter().chain(healthy);
    let unfinished: Vec<_> = unfinished.filter(|name| !before.handled().contains(name)).collect();
    let second = rig.consume(|_, _| Ok(()));
    second.until("the rest are handled", |record| unfinished.iter().all(|name| record.handled().contains(name))).await;
    let after = second.stop().await;
    for name in ["hangs", "flaky"] {
        assert_eq!(after.calls_of(name)[0].message.id(), before.calls_of(name)[0].message.id());
    }
    assert_eq!(rig.parked_names().await, [""; 0]);
}
