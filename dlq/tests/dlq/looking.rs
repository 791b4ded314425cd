//! Scans and summaries.

use backstop_sqs::RedrivePolicy;
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Duration;

use backstop_dlq::{CancellationToken, Coverage, DeadLetters, Error, Filter, Gap, Moment, OpenOptions, Summary};
use backstop_engine::{Class, Content};
use backstop_sim::{Fault, Op};

use crate::rig::Rig;

async fn summary(rig: &Rig, filter: Filter) -> Summary {
    rig.open().await.summary(&filter, || {}).await.unwrap()
}

/// Scans everything, and checks that no message is shown twice.
async fn scan(rig: &Rig) -> Coverage {
    let mut ids = HashSet::new();
    let queue = rig.open().await;
    let scan = queue.scan(|letter| {
        assert!(ids.insert(letter.0.delivery.id));
        Ok::<_, Error>(ControlFlow::Continue(()))
    });
    scan.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn like_errors_fall_together_and_the_queue_is_left_as_it_was() {
    let rig = Rig::new("orders");
    rig.produce(&["moved by SQS"]);
    rig.exhaust_receives();
    for number in 0..30 {
        rig.park("{}", &format!("KeyError: order o-{number} of \"customer {}\" has no price", "x".repeat(number)));
        rig.sqs.skip(Duration::from_mins(10));
    }
    rig.park_many("t", 5, "TimeoutError: after 30 s");

    let summary = summary(&rig, Filter::default()).await;
    let causes: Vec<_> = summary.causes.iter().map(|c| (c.count, c.cause.class, &*c.cause.error)).collect();
    let price = "KeyError: order # of \"…\" has no price";
    let timeout = (5, Class::Permanent, "TimeoutError: after # s");
    assert_eq!(causes, [(30, Class::Permanent, price), timeout, (1, Class::Unknown, "")]);
    assert_eq!(summary.causes[0].last_seen.since(summary.causes[0].first_seen), Duration::from_mins(290));
    assert_eq!(summary.sources, [(rig.queue.clone(), 36)].into());
    assert_eq!((summary.arrivals.width_s, summary.arrivals.counts.values().sum()), (3600, 36));
    assert_eq!(summary.expires_in_s, Some(14 * 86_400 - 300 * 60 - 180));
    assert_eq!((rig.sqs.depth(&rig.dlq).visible, summary.coverage.gap), (36, None));

    let by_cause = Filter { causes: vec![summary.causes[1].id.clone()], ..Filter::default() };
    assert_eq!(self::summary(&rig, by_cause).await.matched, 5);
    let (since, until) = (Some(Moment::SecondsAgo(35 * 60)), Some(Moment::SecondsAgo(60)));
    assert_eq!(self::summary(&rig, Filter { since, until, ..Filter::default() }).await.matched, 3);
}

#[tokio::test(start_paused = true)]
async fn copies_from_a_delete_that_failed_are_recognised_as_one() {
    let rig = Rig::new("orders");
    rig.consumer.fail(Some("bad"));
    rig.produce(&["bad"]);
    rig.sqs.fail(Op::Delete, Fault::unavailable());
    rig.consumer.drain().await;
    rig.sqs.heal();
    rig.sqs.skip(Duration::from_secs(30));
    rig.consumer.drain().await;

    let summary = summary(&rig, Filter::default()).await;
    assert_eq!((summary.matched, summary.duplicates), (2, 1));
    rig.run(&Default::default()).await;
    rig.consumer.fail(None);
    rig.consumer.drain().await;
    let ids: Vec<_> = rig.consumer.handled().iter().map(|message| message.id().to_owned()).collect();
    assert_eq!(ids, [&*summary.causes[0].example; 2]);
}

#[tokio::test(start_paused = true)]
async fn everything_is_put_back_after_a_stop_a_break_or_an_error() {
    let rig = Rig::new("orders");
    rig.park_many("m", 900, "KeyError");
    let opened_once = rig.open().await;
    for way in ["stop", "break", "visitor", "queue"] {
        let stop = CancellationToken::new();
        let (queue, mut seen) = (opened_once.cancelled_by(&stop), 0);
        let scan = queue.scan(|_| {
            seen += 1;
            match way {
                _ if seen != 100 => {}
                "stop" => stop.cancel(),
                "break" => return Ok(ControlFlow::Break(())),
                "visitor" => return Err(Error::Refused("full disk".into())),
                _ => rig.sqs.fail(Op::Receive, Fault::unavailable()),
            }
            Ok(ControlFlow::Continue(()))
        });
        let gap = scan.await.map(|coverage| coverage.gap).ok();
        assert_eq!(gap, [("stop", Some(Gap::Interrupted)), ("break", None)].iter().find(|w| w.0 == way).map(|w| w.1));
        assert!((100..900).contains(&seen), "{way}");
        assert_eq!(rig.sqs.depth(&rig.dlq).visible, 900, "{way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_scan_keeps_what_it_has_seen_hidden() {
    let rig = Rig::new("orders");
    rig.park_many("m", 3000, "KeyError");
    rig.sqs.inject(|call| (call.op == Op::Receive).then_some(Fault::Slow(Duration::from_secs(8))));
    assert_eq!(scan(&rig).await, Coverage { seen: 3000, ..Coverage::default() });
    assert!(rig.sqs.peek(&rig.dlq).iter().all(|stored| stored.delivery.receive_count == 1));
    assert_eq!(rig.sqs.depth(&rig.dlq).visible, 3000);
}

#[tokio::test(start_paused = true)]
async fn a_scan_that_may_not_change_visibility_ends_and_says_what_it_left_hidden() {
    let rig = Rig::new("orders");
    rig.park_many("m", 1000, "KeyError");
    let slow = Fault::Slow(Duration::from_secs(15));
    rig.sqs.inject(move |call| match call.op {
        Op::Hide => Some(Fault::denied()),
        Op::Receive => Some(slow.clone()),
        _ => None,
    });
    let coverage = scan(&rig).await;
    assert_eq!(coverage.left_hidden, coverage.seen);
    assert_eq!(coverage.seen + coverage.unseen, 1000);
    rig.sqs.skip(Duration::from_mins(2));
    assert_eq!(rig.sqs.depth(&rig.dlq).visible, 1000);
}

#[tokio::test(start_paused = true)]
async fn a_scan_says_why_it_could_not_see_everything() {
    let missed = |coverage: Coverage| (coverage.seen, coverage.unseen, coverage.gap);
    let fifo = Rig::new("orders.fifo");
    fifo.park_many("a", 25, "KeyError");
    fifo.park_many("b", 3, "KeyError");
    assert_eq!(missed(scan(&fifo).await), (13, 15, Some(Gap::FifoGroups)));

    let rig = Rig::new("orders");
    rig.park_many("m", 100, "KeyError");
    rig.sqs.take(&rig.dlq, 7);
    assert_eq!(missed(scan(&rig).await), (93, 7, Some(Gap::Hidden)));
    rig.sqs.skip(Duration::from_mins(1));
    rig.sqs.configure(&rig.dlq, |spec| spec.in_flight_limit = 40);
    assert_eq!(missed(scan(&rig).await), (40, 60, Some(Gap::InFlightLimit)));
    assert_eq!(rig.sqs.depth(&rig.dlq).visible, 100);
}

#[tokio::test(start_paused = true)]
async fn a_scan_ends_while_dead_letters_keep_arriving() {
    let rig = Rig::new("orders");
    rig.park_many("m", 100, "KeyError");
    rig.sqs.set_latency(Duration::from_millis(10));
    let (sqs, dlq) = (rig.sqs.clone(), rig.dlq.clone());
    tokio::spawn(async move {
        while sqs.put(&dlq, Content::new("new")).is_ok() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    });
    let coverage = scan(&rig).await;
    assert!(coverage.seen >= 100 && coverage.gap == Some(Gap::StillArriving), "{coverage:?}");
}

#[tokio::test(start_paused = true)]
async fn either_queue_names_the_dead_letters_unless_looking_would_move_them_on() {
    let rig = Rig::new("orders");
    for name in ["orders", "orders-dlq"] {
        assert_eq!(DeadLetters::open(rig.service(), name).await.unwrap().address(), rig.dlq);
    }
    for onward in [rig.sqs.create("graveyard"), rig.queue.clone()] {
        rig.sqs.configure(&rig.dlq, |spec| spec.redrive = Some(RedrivePolicy { target: onward, max_receives: 2 }));
        for name in ["orders", "orders-dlq"] {
            assert!(
                matches!(DeadLetters::open(rig.service(), name).await, Err(Error::SpendsReceives { .. })),
                "{name}"
            );
            let options = OpenOptions { spend_receives: true, ..OpenOptions::default() };
            assert_eq!(DeadLetters::open_with(rig.service(), name, options).await.unwrap().address(), rig.dlq);
        }
    }
    assert_eq!(rig.sqs.counts().receive, 0);
}
