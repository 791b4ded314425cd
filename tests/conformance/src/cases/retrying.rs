//! Retries and parks.

use std::time::Duration;

use backstop_engine::{Class, Reason};

use crate::Fixture;
use crate::policy::{ATTEMPTS, DOOMED, FLAKY, POISON, SHORT_WAIT, SLOW, fail};
use crate::rig::Rig;

/// Clocks count in whole milliseconds, and a broker's may be another.
const SLACK: Duration = Duration::from_millis(100);

/// Attempts are counted, and none comes before its time.
pub async fn a_retry_waits_and_keeps_its_id<F: Fixture>() {
    let rig = Rig::<F>::unordered().await;
    rig.send(&["flaky", "good"]).await;
    let consumer = rig.consume(|name, call| if name == "flaky" && call < 3 { fail(FLAKY) } else { Ok(()) });
    consumer.until("both are handled", |record| record.handled().len() == 2).await;
    let record = consumer.stop().await;

    let calls = record.calls_of("flaky");
    assert_eq!(calls.iter().map(|call| call.attempt).collect::<Vec<_>>(), [1, 2, 3]);
    for pair in calls.windows(2) {
        assert!(pair[1].at - pair[0].at >= SHORT_WAIT - SLACK, "a retry came after {:?}", pair[1].at - pair[0].at);
        assert_eq!(pair[0].message.id(), pair[1].message.id());
    }
    assert_eq!(record.calls_of("good").len(), 1);
    assert_eq!(rig.drain(0).await, [""; 0]);
}

/// Neither a fresh message nor a short retry queues behind a long one.
pub async fn a_long_wait_delays_no_other_message<F: Fixture>() {
    let rig = Rig::<F>::unordered().await;
    rig.send(&["slow"]).await;
    let consumer = rig.consume(|name, call| match (name, call) {
        ("slow", _) => fail(SLOW),
        ("flaky", 1) => fail(FLAKY),
        _ => Ok(()),
    });
    consumer.until("the long wait has begun", |record| record.retries == 1).await;
    rig.send(&["flaky", "good"]).await;
    consumer.until("the others are handled", |record| record.handled().len() == 2).await;
    assert_eq!(consumer.stop().await.names(), ["flaky", "flaky", "good", "slow"]);
}

/// The dead letter explains itself.
pub async fn a_permanent_failure_is_parked_at_once<F: Fixture>() {
    let rig = Rig::<F>::unordered().await;
    rig.send(&["bad", "good"]).await;
    let consumer = rig.consume(|name, _| if name == "bad" { fail(POISON) } else { Ok(()) });
    consumer.until("both are settled", |record| record.parked == 1 && record.handled().len() == 1).await;
    let record = consumer.stop().await;
    assert_eq!(record.names(), ["bad", "good"]);

    let [letter] = &rig.letters().await[..] else { panic!("there is not exactly one dead letter") };
    assert_eq!(letter.id(), record.calls_of("bad")[0].message.id());
    assert_eq!((letter.reason(), letter.class(), letter.rule()), (Some(Reason::Permanent), Class::Permanent, "poison"));
    assert_eq!(letter.error().map(|error| (&*error.error_type, &*error.message)), Some((POISON, "as planned")));
    assert_eq!(letter.source(), Some(&*rig.info().await.id));
    assert_eq!(rig.drain(0).await, [""; 0]);
}

/// A message gets the policy's attempts, and no more.
pub async fn retries_end_in_a_park<F: Fixture>() {
    let rig = Rig::<F>::unordered().await;
    rig.send(&["doomed"]).await;
    let consumer = rig.consume(|_, _| fail(DOOMED));
    consumer.until("it is parked", |record| record.parked == 1).await;
    let record = consumer.stop().await;
    assert_eq!(record.calls.len(), ATTEMPTS as usize);

    let [letter] = &rig.letters().await[..] else { panic!("there is not exactly one dead letter") };
    assert_eq!((letter.id(), letter.reason()), (record.calls[0].message.id(), Some(Reason::Exhausted)));
    assert_eq!(letter.parked().map(|context| context.attempts), Some(ATTEMPTS));
}
