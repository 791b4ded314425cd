//! Backing off, and going on past `maxReceiveCount` with copies.

use std::sync::Arc;

use backstop_engine::{Action, Attribute, Case, Class, Content, Reason};
use backstop_sim::{Fault, Op, QueueSpec};

use super::rig::{HOUR, MINUTE, Rig, SECOND, policy};

#[tokio::test(start_paused = true)]
async fn a_healthy_batch_calls_neither_the_queue_nor_the_policy() {
    let mut rig = Rig::new("orders", 5);
    rig.policy = Arc::new(|_: &Case| -> Result<_, _> { panic!("the policy was asked") });
    rig.put(&["a", "b", "c"]);
    assert_eq!(rig.step().await, [""; 0]);
    assert_eq!((rig.calls().len(), rig.sqs.counts().total()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn each_tier_is_a_visibility_step_whichever_instance_gets_the_message() {
    const TIERS: [u32; 4] = [1, 10, 60, 180];
    let mut rig = Rig::new("orders", 10);
    rig.policy = policy(|attempt| Action::RetryAfter(TIERS[attempt as usize - 1] * MINUTE));
    rig.put(&["flaky"]);
    for tier in TIERS {
        rig.restart();
        assert_eq!(rig.step().await, ["flaky"]);
        let (hidden, asked) = (rig.hidden_for()[0], tier * MINUTE);
        assert!((asked..=asked.mul_f64(1.2)).contains(&hidden), "{hidden:?} for {asked:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_day_long_backoff_stays_under_the_cap_and_a_refusal_loses_nothing() {
    let mut rig = Rig::new("orders", 10);
    rig.policy = policy(|_| Action::RetryAfter(24 * HOUR));
    rig.put(&["flaky", "slow"]);
    assert_eq!(rig.step().await, ["flaky"]);
    assert!((11 * HOUR..12 * HOUR - 5 * SECOND).contains(&rig.hidden_for()[0]));

    rig.sqs.fail(Op::Hide, Fault::denied());
    assert_eq!(rig.step().await, ["flaky"]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_error_gets_what_its_queue_would_have_given_it() {
    let mut rig = Rig::new("orders", 10);
    rig.put(&["odd"]);
    assert_eq!(rig.step().await, ["odd"]);
    rig.drain().await;
    let context = rig.only_context();
    assert_eq!((context.class, context.reason, context.attempts), (Class::Unknown, Some(Reason::Exhausted), 11));
    let failing_for = context.last_failure_at.unwrap().since(context.first_failure_at.unwrap());
    assert!(failing_for >= rig.sqs.info(&rig.queue).visibility * 9, "{failing_for:?}");
}

#[tokio::test(start_paused = true)]
async fn with_no_verdict_even_poison_is_retried() {
    let mut rig = Rig::new("orders", 10);
    rig.policy = Arc::new(|_: &Case| Err("it trapped".into()));
    rig.put(&["poison"]);
    for _ in 0..5 {
        assert_eq!(rig.step().await, ["poison"]);
    }
    assert!(rig.dead_letters().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_blip_is_retried_within_the_invocation() {
    let mut rig = Rig::new("orders", 10);
    rig.put(&["blip"]);
    assert_eq!(rig.step().await, [""; 0]);
    assert_eq!((rig.calls().len(), rig.sqs.counts().hide), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_always_says_now_is_bounded_by_the_operator() {
    let mut rig = Rig::new("orders", 10);
    rig.policy = policy(|_| Action::RetryNow);
    rig.settings.max_attempts = 4;
    rig.put(&["flaky"]);
    rig.drain().await;
    let context = rig.only_context();
    assert_eq!((context.reason, context.attempts, rig.calls().len()), (Some(Reason::Ceiling), 12, 12));
}

#[tokio::test(start_paused = true)]
async fn receives_that_throttles_spent_are_not_recorded_as_failures() {
    let mut rig = Rig::new("orders", 5);
    rig.put(&["poison"]);
    for _ in 0..3 {
        rig.wait().await;
        assert_eq!(rig.sqs.take(&rig.queue, 1).len(), 1);
    }
    rig.step().await;
    let context = rig.only_context();
    assert_eq!((rig.calls().len(), context.attempts, context.receives), (1, 1, 4));
}

#[tokio::test(start_paused = true)]
async fn twenty_retries_outlast_three_receives_and_the_handler_cannot_tell() {
    let mut rig = Rig::new("orders", 3);
    rig.policy = policy(|attempt| if attempt <= 20 { Action::RetryAfter(MINUTE) } else { Action::Park });
    let attributes = [("tenant".to_owned(), Attribute::text("acme"))].into();
    let sent =
        Content { attributes, group: Some("fair".into()), trace: Some("Root=1-a-b".into()), ..Content::new("flaky") };
    let id = rig.put_content(sent.clone());
    rig.drain().await;

    assert_eq!(rig.seen().len(), 21);
    assert!(rig.seen().iter().all(|message| message.id() == id && *message.content() == sent));
    let context = rig.only_context();
    assert_eq!((context.id, context.attempts, context.hops, context.trace_id), (id, 21, 6, Some("1-a-b".into())));
}

#[tokio::test(start_paused = true)]
async fn copies_stop_well_short_of_lambdas_loop_detection() {
    let mut rig = Rig::new("orders", 1);
    rig.policy = policy(|_| Action::RetryAfter(SECOND));
    rig.put(&["flaky"]);
    rig.drain().await;
    let context = rig.only_context();
    assert_eq!((context.reason, context.hops), (Some(Reason::OutOfHops), 12));
}

#[tokio::test(start_paused = true)]
async fn a_copy_waits_out_a_delay_longer_than_sqs_allows_on_a_send() {
    let mut rig = Rig::new("orders", 2);
    rig.policy = policy(|attempt| if attempt < 3 { Action::RetryAfter(2 * HOUR) } else { Action::Park });
    rig.put(&["flaky"]);
    while rig.dead_letters().is_empty() {
        rig.restart();
        rig.step().await;
    }
    let context = rig.only_context();
    assert_eq!((rig.calls().len(), context.step, context.receives), (3, 3, 4));
    assert!(context.at.since(context.sent_at.unwrap()) >= 4 * HOUR);
}

#[tokio::test(start_paused = true)]
async fn on_the_last_receive_a_refused_copy_becomes_one_dead_letter_with_the_error() {
    let mut rig = Rig::new("orders", 3);
    rig.sqs.inject(|call| (call.op == Op::Send && call.queue == "orders").then(Fault::denied));
    rig.put(&["flaky"]);
    rig.drain().await;
    let context = rig.only_context();
    assert_eq!((context.reason, context.attempts), (Some(Reason::CopyRefused), 3));
    assert_eq!(context.error.unwrap().error_type, "TimeoutError");
}

#[tokio::test(start_paused = true)]
async fn a_message_is_parked_before_retention_would_delete_it() {
    let mut rig = Rig::new(QueueSpec { retention: HOUR, ..QueueSpec::new("orders") }, 100);
    rig.policy = policy(|_| Action::RetryAfter(40 * MINUTE));
    rig.put(&["flaky"]);
    rig.drain().await;
    assert_eq!(rig.only_context().reason, Some(Reason::Retention));
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_moved_back_by_another_tool_starts_afresh() {
    let mut rig = Rig::new("orders", 10);
    let id = rig.put_content(Content::new("odd"));
    rig.policy = policy(|attempt| if attempt < 3 { Action::RetryAfter(SECOND) } else { Action::Park });
    rig.drain().await;
    rig.move_back();
    rig.drain().await;
    let context = rig.only_context();
    assert_eq!((rig.calls().len(), context.attempts, context.redrives, context.id), (6, 3, 1, id));
}
