//! Whatever a producer puts in our attribute, the message can be retried or parked, and comes back whole.
#![no_main]

use std::sync::Arc;
use std::time::Duration;

use backstop_engine::*;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let attributes = [(CONTEXT_ATTRIBUTE.to_owned(), Attribute::text(text))].into_iter().collect();
    let content = Content { attributes, ..Content::new("body") };
    if backstop_sqs::LIMITS.check(&content).is_err() {
        return;
    }
    let now = Timestamp::from_millis(1_798_859_045_006);
    let (visibility, retention) = (Duration::from_secs(30), Duration::from_hours(96));
    let info = QueueInfo {
        id: "q".into(),
        fifo: false,
        visibility,
        retention,
        limits: backstop_sqs::LIMITS,
        wait: Wait::Hide,
        dead_letters: Some("dlq".into()),
        max_receives: Some(2),
        depth: Depth::default(),
    };
    let delivery = Delivery {
        id: "m".into(),
        content,
        sent_at: now,
        first_received_at: now,
        receive_count: 2,
        ..Delivery::default()
    };
    let original = Message::open("q", delivery.clone());

    let settings = Arc::new(Settings::default());
    let mut tracker = Tracker::new(&settings);
    tracker.described(Ok(info.into()));
    let arrival = Arrival { deliveries: vec![delivery], ..Arrival::default() };
    let timetable = Timetable::new(now, now + visibility);
    let mut batch = Batch::new(arrival, Grouping::Alone, timetable, settings, &mut tracker, 0);
    while !batch.is_settled() {
        for job in batch.next_call(&mut tracker, now) {
            batch.end(job.position, Ending::Failed(Box::default()), &mut tracker, now);
            let case = batch.case(job.position, &tracker, now).unwrap();
            batch.apply_verdict(
                job.position,
                case,
                PolicyAnswer { policy: "p".into(), verdict: Err(String::new()) },
                &mut tracker,
                now,
            );
        }
        for send in batch.plan(backstop_sqs::LIMITS, &mut tracker, now).sends {
            let mut sent = send.outgoing.content;
            assert_eq!(backstop_sqs::LIMITS.check(&sent), Ok(()));
            assert_eq!(Context::take_from(&mut sent).unwrap().id, original.id());
            assert_eq!(&sent, original.content());
            batch.sent(send.position, Ok(()), now);
        }
    }
});
