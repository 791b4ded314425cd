//! Parking: the context, the limits of SQS, and what happens when a send fails.

use backstop_driver::Error;
use backstop_engine::{Action, Attribute, CONTEXT_ATTRIBUTE, Class, Content, Reason, Stage};
use backstop_sim::{Fault, Op};

use super::rig::{Rig, policy};

#[tokio::test(start_paused = true)]
async fn poison_costs_one_attempt_and_explains_itself() {
    let mut rig = Rig::new("orders", 5);
    rig.settings.consumer_version = "shop:7".into();
    rig.put(&["fine", "flaky"]);
    let id = rig.put_content(Content { trace: Some("Root=1-5f-abc;Sampled=1".into()), ..Content::new("poison") });
    assert_eq!(rig.step().await, ["flaky"]);

    let context = rig.only_context();
    assert_eq!((&context.id, &context.source, context.consumer.as_str()), (&id, &rig.queue, "shop:7"));
    assert_eq!((context.class, context.reason, context.attempts), (Class::Permanent, Some(Reason::Permanent), 1));
    assert!(context.rule.starts_with("stock/") && context.policy.starts_with("stock@"), "{context:?}");
    assert_eq!((context.trace_id.as_deref(), context.first_failure_at), (Some("1-5f-abc"), Some(context.at)));
    let error = context.error.unwrap();
    assert_eq!(
        (&*error.error_type, &*error.message, error.stage),
        ("ValidationError", "quantity must be positive", Stage::Handle)
    );
}

#[tokio::test(start_paused = true)]
async fn a_send_that_is_not_confirmed_leaves_the_message() {
    for fault in [Fault::denied(), Fault::Hang, Fault::DropAnswer, Fault::HangAfter] {
        let mut rig = Rig::new("orders", 5);
        rig.sqs.fail(Op::Send, fault.clone());
        rig.put(&["fine", "poison", "flaky"]);
        assert_eq!(rig.step().await, ["poison", "flaky"], "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn both_copies_of_a_twice_parked_message_carry_its_first_id() {
    let mut rig = Rig::new("orders", 5);
    let id = rig.put_content(Content::new("poison"));
    rig.sqs.fail(Op::Send, Fault::DropAnswer);
    rig.step().await;
    rig.sqs.heal();
    rig.drain().await;
    assert_eq!(rig.dead_letters().iter().map(|letter| letter.id()).collect::<Vec<_>>(), [&id, &id]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_entry_holds_back_only_its_own_message() {
    let mut rig = Rig::new("orders", 5);
    rig.settings.concurrency = 1;
    rig.sqs.fail(Op::Send, Fault::FailEntries(vec![1], Error::Invalid("no".into())));
    rig.put(&["poison 1", "poison 2", "poison 3"]);
    assert_eq!(rig.step().await, ["poison 2"]);
    assert_eq!(rig.sqs.bodies(&rig.dlq), ["poison 1", "poison 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_kms_throttle_is_tried_again() {
    let mut rig = Rig::new("orders", 5);
    let mut throttle = Some(Fault::Refuse(Error::Unavailable("KmsThrottled".into())));
    rig.sqs.inject(move |call| throttle.take_if(|_| call.op == Op::Send));
    rig.put(&["poison"]);
    assert!(rig.step().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn calls_are_batched_by_tens() {
    let mut rig = Rig::new("orders", 5);
    (0..25).for_each(|_| rig.put(&["poison", "flaky", "fine", "fine"]));
    assert_eq!(rig.step().await.len(), 25);
    assert_eq!((rig.sqs.counts().send, rig.sqs.counts().hide, rig.dead_letters().len()), (3, 3, 25));
}

#[tokio::test(start_paused = true)]
async fn with_no_dead_letter_queue_or_no_word_of_one_the_message_stays() {
    let mut rig = Rig::new("orders", 5);
    rig.sqs.fail(Op::Describe, Fault::denied());
    rig.put(&["poison"]);
    assert_eq!(rig.step().await, ["poison"]);

    rig.sqs.heal();
    rig.sqs.configure(&rig.queue, |spec| spec.redrive = None);
    // Far past the queue's four days of retention.
    for _ in 0..40 {
        rig.step().await;
    }
    assert_eq!((rig.sqs.bodies(&rig.queue), rig.dead_letters().len()), (vec!["poison".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn ten_attributes_come_back_exactly() {
    let mut rig = Rig::new("orders", 5);
    let mut sent = Content::new("poison");
    sent.attributes.extend((0..9).map(|n| (format!("attribute-{n}"), Attribute::text("value"))));
    sent.attributes.insert("b".into(), Attribute::binary([0, 255, 10]));
    rig.put_content(sent.clone());
    rig.step().await;
    assert_eq!(rig.only_context().class, Class::Permanent);

    rig.move_back();
    rig.step().await;
    assert_eq!((rig.seen()[1].content(), rig.dead_letters()[0].content()), (&sent, &sent));
}

#[tokio::test(start_paused = true)]
async fn the_context_gives_way_to_the_body() {
    const MIB: usize = 1 << 20;
    for (spare, stack, text, context) in
        [(100_000, true, true, true), (2_000, false, true, true), (620, false, false, true), (0, false, false, false)]
    {
        let mut rig = Rig::new("orders", 5);
        let body = format!("loud {}", "x".repeat(MIB - 5 - spare));
        rig.put(&[&body]);
        assert!(rig.step().await.is_empty());
        let letter = rig.dead_letters().remove(0);
        assert!(letter.body() == body, "the body changed");
        let error = letter.context.and_then(|context| context.error);
        let kept = error.as_ref().map(|error| (!error.stack.is_empty(), !error.message.is_empty()));
        assert_eq!(kept, context.then_some((stack, text)), "with {spare} bytes to spare");
    }
}

#[tokio::test(start_paused = true)]
async fn a_smaller_limit_on_the_dead_letter_queue_is_heeded() {
    let mut rig = Rig::new("orders", 5);
    rig.sqs.configure(&rig.dlq, |spec| spec.message_bytes = 1024);
    rig.put(&["loud"]);
    assert!(rig.step().await.is_empty());
    assert_eq!(rig.only_context().class, Class::Permanent);
}

#[tokio::test(start_paused = true)]
async fn a_forged_context_is_carried_along_or_bounded() {
    let far = "9999-01-01T00:00:00Z";
    let forgeries = [
        "not json".to_owned(),
        r#"{"v":2,"id":"x"}"#.to_owned(),
        r#"{"v":1,"id":"x","folded":{"AWS.x":{"type":"String","text":"y"}}}"#.to_owned(),
        format!(
            r#"{{"v":1,"id":"x","state":"copy","at":"2027-01-15T08:00:00Z","not_before":"{far}","first_received_at":"{far}","attempts":4294967295,"step":4294967295,"receives":4294967295,"redrives":4294967295}}"#
        ),
    ];
    for (place, forgery) in forgeries.iter().enumerate() {
        let mut rig = Rig::new("orders", 5);
        let attributes = [(CONTEXT_ATTRIBUTE.to_owned(), Attribute::text(forgery))].into();
        rig.put_content(Content { attributes, ..Content::new("poison") });
        rig.drain().await;
        assert_eq!(rig.only_context().reason, Some(Reason::Permanent));
        let kept = rig.dead_letters()[0].content().attributes.get(CONTEXT_ATTRIBUTE).cloned();
        assert_eq!(kept, (place < 3).then(|| Attribute::text(forgery)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_discard_needs_the_operators_leave() {
    for allowed in [false, true] {
        let mut rig = Rig::new("orders", 5);
        rig.policy = policy(|_| Action::Discard);
        rig.settings.allow_discard = allowed;
        rig.put(&["poison"]);
        assert!(rig.step().await.is_empty());
        let reasons: Vec<_> = rig.dead_letters().iter().map(|letter| letter.context.as_ref().unwrap().reason).collect();
        assert_eq!(reasons, if allowed { vec![] } else { vec![Some(Reason::DiscardRefused)] });
    }
}
