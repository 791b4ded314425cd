//! Ack deadlines, on a clock that the tests can move.

use std::time::Duration;

use backstop_driver::{Error, Hide, Source};
use backstop_engine::{Content, Delivery, Outcome};
use backstop_tests::eventually;
use serde_json::json;

use crate::rig::{Rig, keyed, look, receive};
use crate::worker::Log;

fn hide(delivery: &Delivery, duration: Duration) -> Hide {
    Hide { receipt: delivery.receipt.clone(), duration }
}

#[tokio::test]
async fn where_google_counts_attempts_a_retry_waits_by_its_ack_deadline() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", rig.forwarding(100).await).await;
    rig.send([Content::new("flaky")]).await;
    let log = Log::default();
    log.work_until(&rig, |log| log.finished() == 1).await;
    assert_eq!(log.count(|outcome| matches!(outcome, Outcome::Waiting { copied: false, .. })), 2);
    assert_eq!(rig.model().count("publish orders-backstop-retry"), 0);
}

#[tokio::test]
async fn a_wait_beyond_ten_minutes_renews_the_lease_and_spends_no_attempt() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", rig.forwarding(5).await).await;
    rig.send([Content::new("order")]).await;
    let (broker, model) = (rig.connect(), rig.model());
    let first = receive(&*broker, &rig.queue, 1).await.remove(0);
    assert_eq!(broker.hide(&rig.queue, &[&hide(&first, Duration::from_mins(20))]).await.unwrap(), [Ok(())]);

    for _ in 0..2 {
        let calls = model.count("modifyAckDeadline");
        model.skip(Duration::from_mins(6));
        eventually("the lease is renewed", async || model.count("modifyAckDeadline") > calls).await;
        assert!(rig.pull("orders").await.is_empty());
    }
    model.skip(Duration::from_mins(9));
    assert_eq!(receive(&*broker, &rig.queue, 1).await[0].receive_count, 2);
}

#[tokio::test]
async fn healthy_messages_cost_only_a_pull_and_an_acknowledgement() {
    let rig = Rig::on_model().await;
    // Long enough that no lease is renewed on a busy machine.
    rig.subscribe("orders", json!({ "ackDeadlineSeconds": 600 })).await;
    rig.send((0..1000).map(|number| Content::new(number.to_string()))).await;
    Log::default().work_until(&rig, |log| log.finished() == 1000).await;
    let model = rig.model();
    assert_eq!((model.count("modifyAckDeadline"), model.count("publish")), (0, 1));
    assert_eq!(model.project().subscriptions[&rig.path("subscriptions/orders")].unfinished(), 0);
}

#[tokio::test]
async fn an_expired_ack_id_fails_alone_on_an_exactly_once_subscription() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", json!({ "enableExactlyOnceDelivery": true })).await;
    rig.send(["kept", "expired"].map(Content::new)).await;
    let broker = rig.connect();
    let both = receive(&*broker, &rig.queue, 2).await;
    let changes = [hide(&both[0], Duration::from_mins(5)), hide(&both[1], Duration::ZERO)];
    broker.hide(&rig.queue, &changes.each_ref()).await.unwrap();

    let results = broker.delete(&rig.queue, &[&both[0].receipt, &both[1].receipt]).await.unwrap();
    assert!(matches!(results[..], [Ok(()), Err(Error::Invalid(_))]), "{results:?}");
    assert_eq!(receive(&*broker, &rig.queue, 1).await[0].content.body, "expired");
}

#[tokio::test]
async fn a_key_whose_leases_lapsed_in_an_outage_is_given_up_to_the_next_worker() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", json!({ "enableMessageOrdering": true })).await;
    rig.send(["1", "2"].map(|body| keyed("a", body))).await;
    let (first, second, model) = (rig.connect(), rig.connect(), rig.model());
    let held = receive(&*first, &rig.queue, 2).await;

    model.set_down(true);
    model.skip(Duration::from_mins(1));
    eventually("the receipts are void", async || {
        first.hide(&rig.queue, &[&hide(&held[0], Duration::from_secs(1))]).await.unwrap()[0].is_err()
    })
    .await;
    model.set_down(false);
    let again = receive(&*second, &rig.queue, 2).await;
    assert_eq!(again.iter().map(|delivery| delivery.content.body.lossy()).collect::<Vec<_>>(), ["1", "2"]);
    assert!(look(&*first, &rig.queue).await.is_empty());
}

#[tokio::test]
async fn more_leases_than_fit_one_request_are_all_handed_back() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", json!({})).await;
    rig.connect().prepare(&rig.queue).await.unwrap();
    let (topic, now) = (rig.path("topics/orders-backstop-dlq"), rig.model().clock().now().as_millis());
    (0..3000).for_each(|_| drop(rig.model().project().fan_out(&topic, json!({ "data": "eA==" }), now)));
    for _ in 0..2 {
        assert_eq!(rig.dead_letters().await.len(), 3000);
    }
}

#[tokio::test]
async fn a_message_that_comes_back_has_been_failing_since_it_first_came() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", rig.forwarding(5).await).await;
    rig.send([Content::new("order")]).await;
    let broker = rig.connect();
    let first = receive(&*broker, &rig.queue, 1).await.remove(0);
    rig.model().skip(Duration::from_mins(5));
    let second = receive(&*broker, &rig.queue, 1).await.remove(0);
    assert_eq!((second.receive_count, second.first_received_at), (2, first.first_received_at));
}

#[tokio::test]
async fn holds_on_an_ordered_subscription_spend_none_of_googles_attempts() {
    let rig = Rig::on_model().await;
    let mut settings = rig.forwarding(5).await;
    settings["enableMessageOrdering"] = true.into();
    rig.subscribe("orders", settings).await;
    rig.send([keyed("a", "keyed"), Content::new("keyless")]).await;
    let broker = rig.connect();
    for _ in 0..8 {
        for delivery in receive(&*broker, &rig.queue, 2).await {
            assert_eq!(broker.hide(&rig.queue, &[&hide(&delivery, Duration::from_millis(1))]).await.unwrap(), [Ok(())]);
        }
    }
    assert_eq!(rig.model().project().dropped, 0);
}
