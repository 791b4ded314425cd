use backstop_driver::{Error, Hide, Receive, Sink, Source};
use backstop_engine::{Attribute, Content};

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const POLL: Receive = Receive { max: 10, wait: Duration::ZERO, visibility: Duration::from_secs(30) };

fn model() -> Sqs {
    Sqs::new(Clock::virtual_from(Timestamp::from_millis(1_800_000_000_000)))
}

/// The body's first letter is its group.
fn ordered(body: &str) -> Outgoing {
    let content = Content { group: Some(body[..1].into()), ..Content::new(body) };
    Outgoing { deduplication_id: Some(body.into()), ..content.into() }
}

fn bodies(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| delivery.content.body.lossy()).collect()
}

async fn hide(sqs: &Sqs, queue: &str, delivery: &Delivery, seconds: u32) -> Result<()> {
    sqs.hide(queue, &[&Hide { receipt: delivery.receipt.clone(), duration: SECOND * seconds }]).await?.remove(0)
}

#[tokio::test(start_paused = true)]
async fn refuses_what_sqs_refuses() {
    let sqs = model();
    let queue = sqs.create(QueueSpec { message_bytes: 1024, ..QueueSpec::new("q") });
    let with = |body: &str, names: &[&str]| Content {
        attributes: names.iter().map(|name| (name.to_string(), Attribute::text("v"))).collect(),
        ..Content::new(body)
    };
    let eleven = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];
    for fine in [with(&"x".repeat(1016), &["a"]), with("x", &eleven[..10]), with("\t\u{10000}", &["a.b-c_"])] {
        sqs.put(&queue, fine).unwrap();
    }
    let bad = [
        with(&"x".repeat(1017), &["a"]).into(),
        with("x", &eleven).into(),
        with("", &[]).into(),
        with("\u{1}", &[]).into(),
        with("\u{FFFE}", &[]).into(),
        with("x", &["aWs.x"]).into(),
        with("x", &["a..b"]).into(),
        Outgoing { delay: SECOND * 901, ..Content::new("x").into() },
        ordered("a1"),
    ];
    let entries = sqs.send(&queue, &bad.iter().collect::<Vec<_>>()).await.unwrap();
    assert!(entries.iter().all(|entry| matches!(entry, Err(Error::Invalid(_)))), "{entries:?}");
    assert_eq!(sqs.refusals().len(), bad.len());

    let (small, half) = (Content::new("x").into(), Content::new("x".repeat((1 << 19) + 1)).into());
    for batch in [&[][..], &[&small; 11], &[&half; 2]] {
        assert!(matches!(sqs.send(&queue, batch).await, Err(Error::Invalid(_))));
    }
    assert!(sqs.receive(&queue, Receive { max: 11, ..POLL }).await.is_err());
    assert!(matches!(sqs.describe("absent").await, Err(Error::NotFound(_))));
    assert_eq!(sqs.depth(&queue).total(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_twelve_hours_count_from_the_receive() {
    let sqs = model();
    let queue = sqs.create("q");
    sqs.put(&queue, Content::new("x")).unwrap();
    let delivery = sqs.take(&queue, 1).remove(0);
    assert!(hide(&sqs, &queue, &delivery, 43_200).await.is_err());
    sqs.skip(SECOND * 5);
    assert!(hide(&sqs, &queue, &delivery, 43_196).await.is_err());
    hide(&sqs, &queue, &delivery, 43_194).await.unwrap();
    assert_eq!(sqs.peek(&queue)[0].hidden_for, SECOND * 43_194);
}

#[tokio::test(start_paused = true)]
async fn a_stale_receipt_deletes_nothing() {
    let sqs = model();
    for (name, message) in [("q", Content::new("x").into()), ("q.fifo", ordered("a1"))] {
        let queue = sqs.create(name);
        sqs.put(&queue, message).unwrap();
        let stale = sqs.take(&queue, 1).remove(0);
        sqs.skip(SECOND * 30);
        let fresh = sqs.take(&queue, 1).remove(0);
        assert!(hide(&sqs, &queue, &stale, 1).await.is_err());
        assert_eq!(sqs.remove(&queue, &stale.receipt).is_ok(), name == "q");
        assert_eq!(sqs.depth(&queue).total(), 1);
        sqs.remove(&queue, &fresh.receipt).unwrap();
        assert!(hide(&sqs, &queue, &fresh, 1).await.is_err());
        assert_eq!(sqs.depth(&queue).total(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_native_move_keeps_the_id_the_count_and_the_age() {
    let sqs = model();
    let (queue, dlq) = sqs.create_with_dlq("q", 2);
    let id = sqs.put(&queue, Content::new("x")).unwrap();
    for count in 1..=2 {
        assert_eq!(sqs.take(&queue, 10)[0].receive_count, count);
        sqs.skip(Duration::from_hours(24));
    }
    assert_eq!(sqs.depth(&dlq).total(), 0, "only a receive moves a message");
    assert!(sqs.take(&queue, 10).is_empty());
    let dead = sqs.take(&dlq, 10).remove(0);
    assert_eq!((dead.id, dead.receive_count, dead.moved_from), (id, 3, Some(queue)));
    sqs.skip(Duration::from_hours(12 * 24));
    assert_eq!((sqs.depth(&dlq).total(), sqs.tally(&dlq).expired), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_hidden_fifo_message_blocks_only_those_behind_it() {
    let sqs = model();
    let queue = sqs.create(QueueSpec { fifo_window: 4, ..QueueSpec::new("q.fifo") });
    for body in ["a1", "b1", "a2", "a3", "c1"] {
        sqs.put(&queue, ordered(body)).unwrap();
    }
    let first = sqs.take(&queue, 2);
    assert_eq!(bodies(&first), ["a1", "a2"]);
    assert_eq!(bodies(&sqs.take(&queue, 10)), ["b1"], "c1 lies too deep");
    hide(&sqs, &queue, &first[0], 0).await.unwrap();
    let again = sqs.take(&queue, 10);
    assert_eq!(bodies(&again), ["a1"]);
    sqs.remove(&queue, &again[0].receipt).unwrap();
    assert_eq!(bodies(&sqs.take(&queue, 10)), ["c1"]);
    sqs.skip(SECOND * 30);
    assert_eq!(bodies(&sqs.take(&queue, 10)), ["b1", "a2", "a3", "c1"]);
}

#[tokio::test(start_paused = true)]
async fn fifo_drops_a_repeat_for_five_minutes_even_after_a_delete() {
    let sqs = model();
    let queue = sqs.create("q.fifo");
    assert!(sqs.put(&queue, Outgoing { delay: SECOND, ..ordered("a0") }).is_err());
    assert!(sqs.put(&queue, Outgoing { deduplication_id: None, ..ordered("a0") }).is_err());
    sqs.put(&queue, ordered("a1")).unwrap();
    sqs.remove(&queue, &sqs.take(&queue, 1)[0].receipt).unwrap();
    for (wait, depth) in [(299, 0), (1, 1)] {
        sqs.skip(SECOND * wait);
        sqs.put(&queue, ordered("a1")).unwrap();
        assert_eq!(sqs.depth(&queue).total(), depth);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_poll_waits_for_a_delay_and_meets_the_in_flight_limit() {
    let sqs = model();
    let queue = sqs.create(QueueSpec { in_flight_limit: 1, ..QueueSpec::new("q") });
    let start = sqs.clock().now();
    for _ in 0..2 {
        sqs.put(&queue, Outgoing { delay: SECOND * 7, ..Content::new("x").into() }).unwrap();
    }
    assert_eq!(sqs.receive(&queue, Receive { wait: SECOND * 20, ..POLL }).await.unwrap().len(), 1);
    assert_eq!(sqs.clock().now().since(start), SECOND * 7);
    assert!(matches!(sqs.receive(&queue, POLL).await, Err(Error::OverLimit(_))));
}

#[tokio::test(start_paused = true)]
async fn each_fault_has_its_own_effect_and_answer() {
    let failed = Error::Unavailable("InternalError: no".into());
    let cases = [
        (Fault::denied(), 0, Some(0)),
        (Fault::Hang, 0, None),
        (Fault::HangAfter, 2, None),
        (Fault::DropAnswer, 2, Some(0)),
        (Fault::FailEntries(vec![1], failed), 1, Some(1)),
        (Fault::Slow(SECOND), 2, Some(2)),
    ];
    for (fault, arrived, confirmed) in cases {
        let sqs = model();
        let queue = sqs.create("q");
        sqs.fail(Op::Send, fault.clone());
        let answer = tokio::time::timeout(SECOND * 2, sqs.send(&queue, &[&Content::new("x").into(); 2])).await;
        assert_eq!(answer.ok().map(|answer| answer.iter().flatten().flatten().count()), confirmed, "{fault:?}");
        assert_eq!((sqs.depth(&queue).total(), sqs.counts().send, sqs.calls().len()), (arrived, 1, 1), "{fault:?}");
    }
}
