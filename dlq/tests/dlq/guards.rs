//! What keeps a chosen dead letter back.

use std::time::Duration;

use backstop_dlq::{Destination, Ending, Plan, Why};
use backstop_engine::{Content, Context};

use crate::replaying::ten_attributes;
use crate::rig::{Rig, redrive};

#[tokio::test(start_paused = true)]
async fn the_third_run_leaves_a_message_at_a_limit_of_two_however_it_came_back() {
    let full = Content::new(format!("bad{}", " ".repeat((1 << 20) - 3)));
    for (content, by_sqs) in
        [Content::new("bad"), ten_attributes(), full].into_iter().flat_map(|c| [(c.clone(), false), (c, true)])
    {
        let rig = Rig::new("orders");
        rig.consumer.fail(Some("bad"));
        rig.put(&rig.queue, content);
        let to = Destination::open(rig.service(), "orders").await.unwrap();
        let plan = redrive(|redrive| (redrive.max_redrives, redrive.to) = (2, Some(to)));
        let mut runs = Vec::new();
        for _ in 0..3 {
            if by_sqs {
                rig.exhaust_receives()
            } else {
                rig.consumer.drain().await
            }
            let tally = rig.run(&plan).await.tally;
            runs.push((tally.replayed, tally.stayed_for(Why::RedriveLimit)));
        }
        assert_eq!((runs, rig.dead().len()), (vec![(1, 0), (1, 0), (0, 1)], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_stops_early_when_its_messages_keep_coming_back() {
    let rig = Rig::new("orders");
    rig.park_many("bad", 2000, "Poison");
    rig.consumer.fail(Some("bad"));
    let consumer = rig.consumer.spawn(Duration::from_millis(200));
    let report = rig.run(&Plan::default()).await;
    assert_eq!(report.ending, Ending::ComingBack);
    assert!(report.came_back >= 10 && report.tally.replayed < 150, "{report:?}");
    consumer.abort();
    assert_eq!(rig.dead().len() + rig.replayed().len(), 2000);
}

#[tokio::test(start_paused = true)]
async fn a_fifo_run_stops_too_though_what_comes_back_is_out_of_sight() {
    let rig = Rig::new("orders.fifo");
    rig.park_many("bad", 1000, "Poison");
    rig.consumer.fail(Some("bad"));
    rig.consumer.spawn(Duration::from_millis(200));
    let report = rig.run(&Plan::default()).await;
    assert!(report.ending == Ending::ComingBack && report.tally.replayed < 150, "{report:?}");
}

#[tokio::test(start_paused = true)]
async fn a_few_returns_and_a_flood_of_strangers_do_not_stop_a_run() {
    let rig = Rig::new("orders");
    for number in 0..600 {
        rig.park(if number % 20 == 0 { "bad" } else { "good" }, "Poison");
    }
    rig.consumer.fail(Some("bad"));
    rig.consumer.spawn(Duration::from_millis(50));
    let (sqs, queue) = (rig.sqs.clone(), rig.queue.clone());
    tokio::spawn(async move {
        for _ in 0..400 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            sqs.put(&queue, Content::new("bad stranger")).unwrap();
        }
    });
    let report = rig.run(&Plan::default()).await;
    assert_eq!((report.ending, report.tally.replayed), (Ending::Finished, 600));
    assert!(report.came_back > 0 && report.tally.stayed_for(Why::ArrivedLater) > 0, "{report:?}");
}

#[tokio::test(start_paused = true)]
async fn a_message_older_than_its_idempotency_window_needs_a_go_ahead() {
    let rig = Rig::new("orders");
    let within = |hours: u64| Context { idempotency_window_s: Some(hours * 3600), ..rig.context("KeyError") };
    rig.park_with(&Content::new("one hour"), &within(1));
    rig.park_with(&Content::new("one day"), &within(24));
    rig.park("none", "KeyError");
    rig.sqs.skip(Duration::from_hours(2));

    let told = rig.run(&redrive(|redrive| redrive.idempotency_window = Some(Duration::from_mins(90)))).await;
    assert_eq!((told.tally.stayed_for(Why::PastWindow), told.needs_attention()), (3, true));
    rig.run(&Plan::default()).await;
    assert_eq!(rig.dead(), ["one hour"]);
    rig.run(&redrive(|redrive| redrive.past_window = true)).await;
    assert_eq!(rig.replayed(), ["one day", "none", "one hour"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_is_believed_only_if_it_uses_this_dead_letter_queue() {
    let rig = Rig::new("orders");
    let (payments, _) = rig.sqs.create_with_dlq("payments", 5);
    let (gone, foreign) = (rig.queue.replace("orders", "gone"), rig.queue.replace("000000000000", "111111111111"));
    for source in [&payments, &rig.dlq, &gone, &foreign] {
        rig.park_with(&Content::new("forged"), &Context { source: source.clone(), ..rig.context("KeyError") });
    }
    rig.put(&rig.dlq, Content::new("a stray"));
    let tally = rig.run(&Plan::default()).await.tally;
    assert_eq!((tally.stayed_for(Why::UnprovenSource), tally.stayed_for(Why::UnknownOrigin)), (4, 1));
    assert_eq!((rig.sqs.counts().send, rig.dead().len()), (0, 5));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_queue_would_refuse_stays_and_the_rest_go() {
    let rig = Rig::new("orders");
    rig.park(&"x".repeat(5000), "KeyError");
    rig.park("small", "KeyError");
    rig.sqs.configure(&rig.queue, |spec| spec.message_bytes = 1024);
    let tally = rig.run(&Plan::default()).await.tally;
    assert_eq!((tally.stayed_for(Why::Refused), rig.replayed(), rig.dead().len()), (1, vec!["small".into()], 1));
}
