//! Faults that people have met on Pub/Sub with other tools.

use backstop_engine::{Content, Outcome, Reason};
use reqwest::Method;
use serde_json::json;

use crate::rig::{Rig, keyed};
use crate::worker::{ATTEMPTS, BACKOFF, Log};

#[tokio::test]
async fn a_stack_trace_that_overflows_an_attribute_is_parked_whole() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({})).await;
    rig.send([Content::new("invalid")]).await;
    Log::default().work_until(&rig, |log| log.finished() == 1).await;

    let stack = rig.dead_letters().await.remove(0).context.unwrap().error.unwrap().stack;
    assert!(stack.len() > 2048 && stack.matches("größe/prüfung.js").count() > 50, "{stack}");
    let raw = rig.pull("orders-backstop-dlq").await.remove(0);
    let attributes = raw["message"]["attributes"].as_object().unwrap();
    assert!(attributes.len() > 2 && attributes.values().all(|value| value.as_str().unwrap().len() <= 1024));
}

#[tokio::test]
async fn attempts_are_bounded_across_restarts_when_the_dead_letter_topic_is_gone() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", rig.forwarding(100).await).await;
    rig.call(Method::DELETE, "topics/failed", json!({})).await;
    fail_once_on_each_worker(&rig).await;
}

#[tokio::test]
async fn attempts_are_bounded_across_restarts_with_no_dead_letter_policy() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({})).await;
    fail_once_on_each_worker(&rig).await;
}

#[tokio::test]
async fn a_message_gets_the_policys_attempts_though_google_allows_fewer() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", rig.forwarding(5).await).await;
    rig.send([Content::new("broken")]).await;
    let log = Log::default();
    log.work_until(&rig, |log| log.finished() == 1).await;
    assert_eq!(log.bodies().len(), ATTEMPTS as usize);
    assert_eq!(rig.dead_letters().await.iter().map(|letter| &letter.delivery.moved_from).collect::<Vec<_>>(), [&None]);
}

pub(crate) async fn fail_once_on_each_worker(rig: &Rig) {
    rig.send([Content::new("broken")]).await;
    let log = Log::default();
    while log.finished() == 0 {
        let earlier = log.bodies().len();
        assert!(earlier < ATTEMPTS as usize, "it has had all its attempts, and is not parked");
        log.work_until(rig, |log| log.bodies().len() > earlier).await;
    }
    assert_eq!(log.count(|outcome| matches!(outcome, Outcome::Parked { reason: Reason::Exhausted, .. })), 1);
    let calls = log.calls_for("broken");
    assert!(calls.windows(2).all(|pair| pair[1] - pair[0] >= BACKOFF), "a retry came early: {calls:?}");
    let letters = rig.dead_letters().await;
    assert_eq!(letters.iter().map(|letter| letter.context.as_ref().unwrap().step).collect::<Vec<_>>(), [ATTEMPTS]);
}

#[tokio::test]
async fn a_key_goes_on_after_one_of_its_messages_is_parked() {
    let rig = Rig::anywhere().await;
    let mut settings = rig.forwarding(5).await;
    settings["enableMessageOrdering"] = true.into();
    rig.subscribe("orders", settings).await;
    let later = ["1", "2", "3", "4", "5"];
    rig.send(["broken"].into_iter().chain(later).map(|body| keyed("customer", body))).await;
    let log = Log::default();
    log.work_until(&rig, |log| log.finished() == 6).await;

    assert_eq!(log.bodies(), [&["broken"; ATTEMPTS as usize][..], &later].concat());
    let letters = rig.dead_letters().await;
    assert_eq!(
        letters.iter().map(|letter| letter.content().clone()).collect::<Vec<_>>(),
        [keyed("customer", "broken")]
    );
}

#[tokio::test]
async fn an_invalid_message_is_parked_after_one_attempt_with_its_source_and_reason() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", rig.forwarding(5).await).await;
    rig.subscribe("review", json!({ "topic": "failed" })).await;
    rig.send([Content::new("invalid")]).await;
    let log = Log::default();
    log.work_until(&rig, |log| log.finished() == 1).await;

    assert_eq!(log.bodies(), ["invalid"]);
    let letter = rig.dead_letters().await.remove(0);
    assert_eq!(*letter.queue, rig.id("review"), "the user's own subscription serves");
    let context = letter.context.unwrap();
    assert_eq!((context.source, context.reason), (rig.queue.clone(), Some(Reason::Permanent)));
    assert_eq!(context.error.unwrap().message, "the order has no lines");
}
