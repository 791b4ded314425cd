//! What a redrive chooses, sends and leaves.

use std::time::Duration;

use backstop_dlq::{Destination, Error, Filter, Plan, Task, Why};
use backstop_engine::{Attribute, Content, Context, Message, State};
use backstop_host::Policy;
use backstop_policy::testing::{s3, sns};
use backstop_sim::{Fault, Op, QueueSpec};
use tokio::time::Instant;

use crate::components::repairing_with;
use crate::rig::{Rig, by_error, choosing, policy, redrive, sorted};

pub(crate) fn ten_attributes() -> Content {
    let mut content = Content::new("bad");
    content.attributes.extend((0..8).map(|number| (format!("a{number}"), Attribute::text("text"))));
    content.attributes.insert("b".into(), Attribute::binary([0, 255]));
    content.attributes.insert("n".into(), Attribute::from_parts("Number.int".into(), Some("007".into()), None));
    content
}

#[tokio::test(start_paused = true)]
async fn a_preview_changes_nothing_and_a_run_replays_only_what_was_chosen() {
    let rig = Rig::new("orders");
    let (others, chosen) = (rig.park_many("k", 700, "KeyError"), rig.park_many("l", 300, "LedgerClosed: till 9"));
    let plan = choosing("ledgerclosed");
    let preview = rig.open().await.preview(&plan, &rig.journals(), |_, _| {}).await.unwrap().report;
    assert_eq!((rig.sqs.counts().send, rig.sqs.counts().delete, rig.journals().runs().await.unwrap().len()), (0, 0, 0));

    let sample = rig.run(&Plan { limit: Some(10), ..plan.clone() }).await;
    assert_eq!((sample.tally.replayed, rig.replayed().len(), sample.needs_attention()), (10, 10, false));
    let rest = rig.run(&plan).await;
    assert_eq!((preview.tally.replayed, rest.tally.replayed), (300, 290));
    assert_eq!(preview.tally.stayed, rest.tally.stayed);
    assert_eq!((sorted(rig.replayed()), rig.dead()), (sorted(chosen), others));
    assert_eq!(rig.sqs.refusals(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_carries_its_content_and_first_id_and_nothing_of_its_failure() {
    let rig = Rig::new("orders");
    let attributes = [("tenant".into(), Attribute::text("acme"))].into();
    let (group, trace) = (Some("acme".into()), Some("Root=1-5759e988-bd862e3fe1be46a994272793".into()));
    let content = Content { body: " bad\r\n✓".into(), attributes, group, trace, ..Content::default() };
    let id = rig.sqs.put(&rig.queue, content.clone()).unwrap();
    rig.consumer.fail(Some("bad"));
    rig.consumer.drain().await;
    let sent_at = Some(rig.sqs.clock().now());
    rig.sqs.skip(Duration::from_hours(1));

    let run = rig.run(&Plan::default()).await.run;
    let message = Message::open("", rig.sqs.take(&rig.queue, 1).remove(0));
    assert_eq!(message.content(), &content);
    let (source, at) = (rig.queue.clone(), message.delivery.sent_at);
    let expected = Context { state: State::Redriven, id, source, at, sent_at, redrives: 1, run, ..Context::default() };
    assert_eq!(message.context.as_deref(), Some(&expected));
}

#[tokio::test(start_paused = true)]
async fn ten_attributes_come_back_exactly_whoever_parked_them() {
    let rig = Rig::new("orders");
    rig.put(&rig.queue, ten_attributes());
    rig.exhaust_receives();
    rig.put(&rig.queue, ten_attributes());
    rig.consumer.fail(Some("bad"));
    rig.consumer.drain().await;
    rig.run(&Plan::default()).await;
    let contents: Vec<_> = rig.sqs.take(&rig.queue, 10).into_iter().map(|delivery| delivery.content).collect();
    assert_eq!(contents, [ten_attributes(), ten_attributes()]);
}

#[tokio::test(start_paused = true)]
async fn a_full_message_keeps_its_first_id_where_the_consumer_goes_by_it() {
    let rig = Rig::new("orders");
    rig.park_with(&ten_attributes(), &Context { idempotency_window_s: Some(3600), ..rig.context("KeyError") });
    rig.run(&Plan::default()).await;
    rig.consumer.drain().await;
    let handled = &rig.consumer.handled()[0];
    assert_eq!((handled.id(), handled.content()), ("first-0", &ten_attributes()));
}

#[tokio::test(start_paused = true)]
async fn each_message_returns_to_its_own_source() {
    let rig = Rig::new("orders");
    let refunds =
        rig.sqs.create(QueueSpec { redrive: rig.sqs.spec(&rig.queue).unwrap().redrive, ..QueueSpec::new("refunds") });
    rig.produce(&["order"]);
    rig.exhaust_receives();
    rig.park_with(&Content::new("refund"), &Context { source: refunds.clone(), ..rig.context("KeyError") });
    rig.run(&Plan::default()).await;
    assert_eq!([rig.replayed(), rig.sqs.bodies(&refunds)], [["order"], ["refund"]]);
}

#[tokio::test(start_paused = true)]
async fn flags_and_policies_see_through_envelopes_and_leave_them_whole() {
    let by_flag = Filter { fields: vec![("s3.object.key".into(), "reports/q 1*".into())], ..Filter::default() };
    let by_rule = policy("[[redrive]]\nname = 'reports'\nbody.s3.object.key = 'reports/*'\naction = 'redrive'");
    for plan in [Plan { filter: by_flag, ..Plan::default() }, Plan { policy: Some(by_rule), ..Plan::default() }] {
        let rig = Rig::new("orders");
        let (report, photo) = (sns(&s3("files", "reports/q+1.csv")), sns(&s3("files", "photos/1.jpg")));
        rig.park(&photo, "KeyError");
        rig.park(&report, "KeyError");
        rig.run(&plan).await;
        assert_eq!([rig.replayed(), rig.dead()], [[report], [photo]]);
    }
}

#[tokio::test(start_paused = true)]
async fn flags_and_a_policy_must_both_agree() {
    let rig = Rig::new("orders");
    for (body, error) in [("{\"n\":1}", "KeyError"), ("{\"n\":2}", "KeyError"), ("{\"n\":1}", "ValueError")] {
        rig.park(body, error);
    }
    let policy = Some(policy("[[redrive]]\nname = 'one'\nbody.n = 1\naction = 'redrive'"));
    let tally = rig.run(&Plan { policy, filter: by_error("KeyError"), ..Plan::default() }).await.tally;
    assert_eq!((tally.replayed, tally.stayed_for(Why::Policy), tally.stayed_for(Why::NotChosen)), (1, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_repair_changes_only_the_body_and_a_bad_one_leaves_the_original() {
    let rig = Rig::new("orders");
    rig.park_with(&ten_attributes(), &rig.context("KeyError"));
    let repairing =
        |wat, bytes| Plan { policy: Some(Policy::load(&repairing_with(wat, bytes)).unwrap()), ..Plan::default() };
    let report = rig.run(&repairing(r"\1b", 1)).await;
    assert_eq!((report.tally.replayed, report.needs_attention(), rig.dead()), (0, true, vec!["bad".into()]));

    assert_eq!(rig.run(&repairing("good", 4)).await.tally.repaired, 1);
    assert_eq!(rig.sqs.take(&rig.queue, 1)[0].content, Content { body: "good".into(), ..ten_attributes() });
}

#[tokio::test(start_paused = true)]
async fn kept_originals_are_not_replayed_twice_and_a_clear_deletes_exactly_them() {
    let rig = Rig::new("orders");
    let all = rig.park_many("m", 50, "KeyError");
    let keeping = redrive(|redrive| redrive.keep = true);
    let run = rig.run(&Plan { limit: Some(20), ..keeping.clone() }).await.run.unwrap();
    assert_eq!((rig.replayed(), rig.dead()), (all[..20].to_vec(), all.clone()));
    assert_eq!(rig.run(&keeping).await.tally.stayed_for(Why::AwaitsClear), 20);
    assert_eq!(rig.replayed(), all);

    let clear = Plan { task: Task::Clear(run), ..Plan::default() };
    assert!(!rig.run(&clear).await.needs_attention());
    assert_eq!(rig.dead(), all[20..]);
    let again = rig.run(&clear).await;
    assert_eq!((again.not_found, rig.dead().len()), (20, 30));
    let of_a_clear = Plan { task: Task::Clear(again.run.unwrap()), ..Plan::default() };
    assert!(matches!(rig.open().await.run(&of_a_clear, &rig.journals(), |_| {}).await, Err(Error::Refused(_))));
}

#[tokio::test(start_paused = true)]
async fn a_trial_on_a_staging_queue_does_not_stand_in_the_way_of_the_real_replay() {
    let rig = Rig::new("orders");
    let (staging, all) = (rig.sqs.create("staging"), rig.park_many("m", 5, "KeyError"));
    let to = Destination::open(rig.service(), "staging").await.unwrap();
    rig.run(&redrive(|redrive| (redrive.to, redrive.keep) = (Some(to), true))).await;
    rig.run(&Plan::default()).await;
    assert_eq!([rig.sqs.bodies(&staging), rig.replayed(), rig.dead()], [all.clone(), all, vec![]]);

    let itself = Destination::open(rig.service(), "orders-dlq").await.unwrap();
    assert!(redrive(|redrive| redrive.to = Some(itself)).check(&rig.open().await).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_rate_is_kept_within_five_percent_and_what_waits_stays_hidden() {
    for (rate, count) in [(0.2, 60), (7.0, 400), (100.0, 1000), (1000.0, 4000)] {
        let rig = Rig::new("orders");
        rig.park_many("k", 200, "KeyError");
        rig.park_many("l", count, "LedgerClosed");
        rig.sqs.set_latency(Duration::from_millis(10));
        let start = Instant::now();
        rig.run(&Plan { filter: by_error("Ledger"), ..redrive(|redrive| redrive.rate = Some(rate)) }).await;
        let achieved = count as f64 / start.elapsed().as_secs_f64();
        assert!((achieved / rate - 1.0).abs() < 0.05, "{achieved} at a limit of {rate}");
        assert_eq!((rig.replayed().len(), rig.dead().len()), (count, 200));
        assert!(rig.sqs.peek(&rig.dlq).iter().all(|stored| stored.delivery.receive_count == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_outlives_its_delete_is_deleted_again_and_not_sent_again() {
    let rig = Rig::new("orders");
    let all = rig.park_many("m", 600, "KeyError");
    let mut first = true;
    rig.sqs.inject(move |call| (call.op == Op::Delete && std::mem::take(&mut first)).then_some(Fault::Resurrect));
    rig.run(&redrive(|redrive| redrive.rate = Some(5.0))).await;
    assert_eq!((sorted(rig.replayed()), rig.dead()), (sorted(all), vec![]));
}
