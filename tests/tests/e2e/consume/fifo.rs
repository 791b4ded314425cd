//! Order within a group, in each mode.

use std::sync::Arc;

use backstop_driver::{Allowance, Driver, Handler, ParkedKeys};
use backstop_engine::{Arrival, Failure, Job, Order, Reason};
use backstop_sim::{Fault, Op};

use super::rig::{Rig, SECOND};

fn fifo(order: Order, max_receives: u32) -> Rig {
    let mut rig = Rig::new("orders.fifo", max_receives);
    rig.settings.order = order;
    rig
}

fn reasons(rig: &Rig) -> Vec<(String, Reason)> {
    rig.dead_letters()
        .into_iter()
        .map(|letter| (letter.body().to_owned(), letter.context.unwrap().reason.unwrap()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_failure_holds_its_own_group_and_no_other() {
    let mut rig = fifo(Order::Continue, 5);
    rig.put(&["flaky a1", "slow b1", "a2", "b2"]);
    assert_eq!(rig.step().await, ["flaky a1", "a2"]);
    assert_eq!(rig.calls(), ["flaky a1", "slow b1", "b2"]);
    assert_eq!(rig.hidden_for()[0], rig.hidden_for()[1]);
}

#[tokio::test(start_paused = true)]
async fn continue_goes_on_only_once_the_dead_letter_is_safe() {
    let mut rig = fifo(Order::Continue, 5);
    rig.put(&["poison a1", "a2"]);
    rig.sqs.fail(Op::Send, Fault::DropAnswer);
    assert_eq!(rig.step().await, ["poison a1", "a2"]);
    rig.sqs.heal();
    assert!(rig.step().await.is_empty());
    assert_eq!(rig.calls(), ["poison a1", "poison a1", "a2"]);
    // SQS dropped the repeat.
    assert_eq!(reasons(&rig), [("poison a1".into(), Reason::Permanent)]);
    assert_eq!(rig.dead_letters()[0].content().group.as_deref(), Some("a"));
}

#[tokio::test(start_paused = true)]
async fn a_second_trip_within_five_minutes_is_not_taken_for_a_repeat() {
    let mut rig = fifo(Order::Continue, 5);
    rig.put(&["poison a1"]);
    rig.step().await;
    rig.move_back();
    rig.step().await;
    assert_eq!(rig.only_context().redrives, 1);
}

#[tokio::test(start_paused = true)]
async fn the_last_receive_parks_the_head_and_does_not_blame_the_next() {
    let mut rig = fifo(Order::Continue, 5);
    rig.put(&["flaky a1", "odd a2", "a3"]);
    for _ in 0..5 {
        rig.restart();
        rig.step().await;
    }
    assert_eq!(reasons(&rig), [("flaky a1".into(), Reason::LastReceive), ("odd a2".into(), Reason::LastReceive)]);
    let context = rig.dead_letters().remove(1).context.unwrap();
    assert_eq!((context.attempts, context.step, context.error.unwrap().error_type.as_str()), (1, 1, "Gremlin"));
    assert_eq!(rig.calls().last().unwrap(), "a3");
}

#[tokio::test(start_paused = true)]
async fn stall_holds_the_group_until_sqs_would_take_the_message() {
    let mut rig = fifo(Order::Stall, 4);
    rig.put(&["poison a1", "a2", "b1"]);
    for _ in 0..3 {
        assert_eq!(rig.step().await, ["poison a1", "a2"]);
        assert!(rig.dead_letters().is_empty() && !rig.calls().contains(&"a2".into()));
    }
    assert!(rig.step().await.is_empty());
    assert_eq!(reasons(&rig), [("poison a1".into(), Reason::Permanent)]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_group_goes_on_in_order_once_the_handler_is_mended() {
    let mut rig = fifo(Order::Stall, 10);
    rig.put(&["poison a1", "a2"]);
    rig.step().await;
    rig.mended = true;
    rig.drain().await;
    assert_eq!(rig.calls(), ["poison a1", "poison a1", "a2"]);
}

#[tokio::test(start_paused = true)]
async fn park_key_sends_followers_after_it_and_replays_them_ahead_of_newer_ones() {
    let mut rig = fifo(Order::ParkKey, 5);
    rig.put(&["poison a1", "a2", "b1"]);
    rig.drain().await;
    rig.restart();
    rig.put(&["a3"]);
    rig.drain().await;
    assert_eq!(rig.calls(), ["poison a1", "b1"]);
    assert_eq!(
        reasons(&rig),
        [("poison a1".into(), Reason::Permanent), ("a2".into(), Reason::Follows), ("a3".into(), Reason::Follows)]
    );
    let letters = rig.dead_letters();
    let follower = letters[2].context.as_ref().unwrap();
    assert_eq!((follower.follows.as_deref(), &follower.error, follower.attempts), (Some(letters[0].id()), &None, 0));

    rig.mended = true;
    rig.put(&["a4"]);
    for _ in 0..2 {
        rig.move_back();
        rig.drain().await;
    }
    rig.put(&["a5"]);
    rig.drain().await;
    assert_eq!(rig.calls()[2..], ["poison a1", "a2", "a3", "a4", "a5"]);
}

#[tokio::test(start_paused = true)]
async fn a_released_key_runs_again() {
    let mut rig = fifo(Order::ParkKey, 5);
    rig.put(&["poison a1"]);
    rig.drain().await;
    ParkedKeys::new(&*rig.store, &rig.queue).release("a").await.unwrap();
    rig.put(&["a2"]);
    rig.drain().await;
    assert_eq!(rig.calls(), ["poison a1", "a2"]);
}

/// Runs one batch under `park-key`, and deletes nothing.
async fn run_unacknowledged(rig: &Rig, handler: impl Handler + 'static) {
    let driver = Driver::builder(Arc::new(rig.sqs.clone()), rig.policy.clone()).settings(rig.settings.clone());
    let driver = driver.clock(rig.sqs.clock()).store(rig.store.clone()).build();
    let arrival = Arrival { queue: rig.queue.as_str().into(), fifo: true, deliveries: rig.sqs.take(&rig.queue, 1000) };
    driver.process(arrival, Arc::new(handler), Allowance::Lease(30 * SECOND)).await;
}

#[tokio::test(start_paused = true)]
async fn messages_that_succeeded_do_not_follow_a_later_one_when_their_batch_comes_again() {
    let mut rig = fifo(Order::ParkKey, 5);
    rig.put(&["a0"; 150]);
    rig.put(&["poison a1", "a2"]);
    run_unacknowledged(&rig, |job: Job| async move {
        if job.message.body() == "poison a1" { Err(Failure::new("ValidationError", "no")) } else { Ok(()) }
    })
    .await;
    rig.drain().await;
    assert_eq!(reasons(&rig), [("poison a1".into(), Reason::Permanent), ("a2".into(), Reason::Follows)]);
}

#[tokio::test(start_paused = true)]
async fn a_release_during_a_replay_is_not_undone() {
    let mut rig = fifo(Order::ParkKey, 5);
    rig.put(&["poison a1", "a2"]);
    rig.drain().await;
    rig.put_content(rig.sqs.peek(&rig.dlq).remove(0).delivery.content);
    let (store, queue) = (rig.store.clone(), rig.queue.clone());
    run_unacknowledged(&rig, move |_: Job| {
        let (store, queue) = (store.clone(), queue.clone());
        async move {
            ParkedKeys::new(&*store, &queue).release("a").await.unwrap();
            Ok(())
        }
    })
    .await;
    assert_eq!(ParkedKeys::new(&*rig.store, &rig.queue).get("a").await.unwrap().waiting(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_renewed_across_the_rounds_of_a_group_that_keeps_parking() {
    let rig = fifo(Order::Continue, 5);
    rig.put(&["a1", "a2", "a3", "a4", "a5"]);
    let driver = Driver::builder(Arc::new(rig.sqs.clone()), rig.policy.clone()).clock(rig.sqs.clock()).build();
    let handler = Arc::new(|_: Job| async {
        tokio::time::sleep(8 * SECOND).await;
        Err(Failure::new("ValidationError", "no"))
    });
    let arrival = Arrival { queue: rig.queue.as_str().into(), fifo: true, deliveries: rig.sqs.take(&rig.queue, 10) };
    driver.process(arrival, handler, Allowance::Lease(30 * SECOND)).await;
    assert_eq!((rig.dead_letters().len(), rig.sqs.take(&rig.queue, 10)), (5, vec![]));
}
