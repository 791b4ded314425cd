//! Replaying one message with an edited body.

use backstop_dlq::{Filter, Plan};
use backstop_engine::Order;

use crate::rig::{Rig, redrive};

#[tokio::test(start_paused = true)]
async fn the_followers_of_an_edited_message_keep_their_own_bodies() {
    let rig = Rig::ordered("orders.fifo", Order::ParkKey);
    rig.consumer.fail(Some("bad"));
    rig.produce(&["a bad", "a second", "a third"]);
    let id = rig.sqs.peek(&rig.queue)[0].delivery.id.clone();
    rig.consumer.drain().await;

    let consumer = rig.consumer.spawn(std::time::Duration::from_millis(100));
    let editing = redrive(|redrive| redrive.body = Some("a mended".into()));
    rig.run(&Plan { filter: Filter { ids: vec![id], ..Filter::default() }, ..editing }).await;
    consumer.abort();
    assert_eq!(rig.consumer.handled_bodies(), ["a mended", "a second", "a third"]);
    assert_eq!(rig.dead(), ["a bad"]);
}
