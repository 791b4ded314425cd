//! A quorum queue drops a message that is requeued too often. Nothing that Backstop does may lead to that.

use std::time::Duration;

use backstop_driver::{Purpose, Receive, Source};
use backstop_rabbitmq::RabbitMq;
use lapin::types::AMQPValue;

use crate::rig::{NEW, RUNTIME, Rig, dead_letters_to, on_both_versions, printed, quorum};

/// Has RabbitMQ dead-letter some messages to a quorum queue, and gives their bodies.
fn fill(rig: &Rig<'_>, dlq: &str, arguments: &[(&str, AMQPValue)]) -> Vec<String> {
    rig.declare(dlq, &[&[quorum()], arguments].concat());
    rig.declare(&rig.name, &dead_letters_to(dlq));
    let bodies: Vec<_> = (0..40).map(|number| (number / 2).to_string()).collect();
    rig.publish(&rig.name, &bodies);
    bodies.iter().for_each(|_| rig.reject(&rig.name, false));
    rig.await_depth(dlq, 40);
    bodies
}

#[test]
fn thirty_summaries_lose_nothing() {
    let rig = Rig::on(&NEW);
    let (dlq, url) = (rig.named(".dead"), rig.url(&rig.name));
    let bodies = fill(&rig, &dlq, &[]);
    let listed = || {
        let output = rig.try_run(&["dlq", "list", &url, "--json"]);
        String::from_utf8(output.stdout).unwrap()
    };
    let before = listed();
    for _ in 0..30 {
        assert_eq!(rig.causes(&url), [("Rejected".into(), 40)]);
    }
    assert_eq!(listed(), before, "ids, times and order stay");
    let letters = rig.drain(&dlq, 40);
    assert!(letters.iter().map(|letter| &letter.data).eq(bodies.iter().map(String::as_bytes)));
    assert!(letters[0].properties.headers().as_ref().unwrap().contains_key("x-death"), "other tools still see why");
}

#[test]
fn looks_outlast_a_limit_of_minus_one_and_one_that_a_policy_sets() {
    on_both_versions(|rig| {
        let unlimited = [("x-delivery-limit", AMQPValue::LongInt(-1))];
        for (start, arguments) in [("", &unlimited[..]), ("strict-", &[])] {
            let rig = Rig::on(rig.node);
            let dlq = format!("{start}{}.dead", rig.name);
            fill(&rig, &dlq, arguments);
            for url in [rig.url(&dlq), rig.managed_url(&dlq)].iter().cycle().take(6) {
                assert_eq!(rig.causes(url), [("Rejected".into(), 40)]);
            }
            rig.await_depth(&dlq, 40);
        }
    });
}

#[test]
fn a_user_who_cannot_copy_back_is_refused_before_any_delivery() {
    let rig = Rig::on(&NEW);
    let dlq = rig.named(".dead");
    fill(&rig, &dlq, &[]);
    let output = rig.try_run(&["dlq", "summary", &format!("{}?queue={dlq}", rig.node.server("reader"))]);
    assert!(!output.status.success() && printed(&output).contains("--spend-receives"), "{}", printed(&output));
    assert!(!rig.get(&dlq).redelivered);
}

#[test]
fn a_message_that_no_worker_ever_finishes_is_parked() {
    on_both_versions(|rig| {
        let ordered = ("x-single-active-consumer", AMQPValue::Boolean(true));
        let limit = ("x-delivery-limit", AMQPValue::LongInt(3));
        // The first has a policy's limit of 2, which Backstop cannot see.
        for (queue, arguments) in [(format!("strict-{}", rig.name), vec![]), (rig.name.clone(), vec![ordered, limit])] {
            rig.declare(&queue, &[vec![quorum()], arguments].concat());
            rig.publish(&queue, &["fatal"]);
            let (dlq, mut workers) = (format!("{queue}.dlq"), 0);
            let broker = RabbitMq::new(rig.url(&queue).parse().unwrap(), Purpose::Consume);
            while rig.counts(&dlq).is_none_or(|(ready, _)| ready == 0) {
                let how = Receive { max: 1, wait: Duration::from_secs(1), visibility: Duration::from_secs(30) };
                if !RUNTIME.block_on(broker.receive(&queue, how)).unwrap().is_empty() {
                    RUNTIME.block_on(broker.close()).unwrap();
                }
                workers += 1;
                assert!(workers < 120, "the message is lost, or goes round for ever");
            }
            assert_eq!(rig.causes(&rig.url(&queue)), [("DeliveryLimit".into(), 1)]);
        }
    });
}

#[test]
fn scattered_acknowledgements_outlast_a_close() {
    on_both_versions(|rig| {
        rig.declare(&rig.name, &[quorum()]);
        rig.publish(&rig.name, &["any"; 300]);
        let broker = RabbitMq::new(rig.url(&rig.name).parse().unwrap(), Purpose::Consume);
        RUNTIME.block_on(async {
            let how = Receive { max: 300, wait: Duration::from_secs(1), visibility: Duration::from_secs(600) };
            let mut taken = Vec::new();
            while taken.len() < 300 {
                taken.extend(broker.receive(&rig.name, how).await.unwrap());
            }
            let every_other: Vec<_> = taken.iter().step_by(2).map(|delivery| &delivery.receipt).collect();
            broker.delete(&rig.name, &every_other).await.unwrap();
            broker.close().await.unwrap();
        });
        rig.await_depth(&rig.name, 150);
    });
}
