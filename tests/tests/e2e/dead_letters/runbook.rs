//! The runbook of docs/operate/dead-letters.md, in ministack.

use std::collections::BTreeSet;
use std::time::Duration;

use backstop_driver::{Bulk, Receive, Sink, Source};
use backstop_engine::{Content, Outgoing};
use backstop_sqs::Sqs;
use backstop_tests::Ministack;
use serde_json::json;

use super::{Shell, parked};

const LIMIT: Duration = Duration::from_mins(2);

async fn send(sqs: &Sqs, queue: &str, messages: impl Iterator<Item = Outgoing>) {
    for wave in messages.collect::<Vec<_>>().chunks(200) {
        assert!(Bulk::new(sqs, queue, LIMIT).send(wave).await.iter().all(Result::is_ok));
    }
}

/// Receives until nothing comes.
async fn bodies(sqs: &Sqs, queue: &str, visibility: Duration) -> Vec<String> {
    let (mut bodies, how) = (Vec::new(), Receive { max: 10, wait: Duration::ZERO, visibility });
    while let deliveries @ [_, ..] = &sqs.receive(queue, how).await.unwrap()[..] {
        bodies.extend(deliveries.iter().map(|delivery| delivery.content.body.to_string()));
    }
    bodies
}

#[tokio::test(flavor = "multi_thread")]
async fn of_twelve_thousand_only_the_chosen_cause_is_replayed_and_the_rest_is_untouched() {
    let ministack = Ministack::start();
    let (queues, sqs) = (ministack.create_queues("orders", 1, 30).await.unwrap(), Sqs::new(ministack.aws()));
    let body = |number: usize| json!({ "id": format!("o-{number}") }).to_string();
    send(&sqs, &queues.url, (11_900..12_000).map(|number| Content::new(body(number)).into())).await;
    assert_eq!(bodies(&sqs, &queues.url, Duration::from_secs(1)).await.len(), 100);
    let is_mended = |number: &usize| number.is_multiple_of(10);
    let letter = |number: usize| match is_mended(&number) {
        true => parked(number, &body(number), &queues.arn, "LedgerClosed", &format!("ledger {number} is closed")),
        false => parked(number, &body(number), &queues.arn, "ValidationError", &format!("line {number} is empty")),
    };
    send(&sqs, &queues.dlq_url, (0..11_900).map(|number| letter(number).into())).await;
    backstop_tests::eventually("SQS has moved its hundred", async || {
        bodies(&sqs, &queues.url, Duration::from_secs(1)).await;
        ministack.depth(&queues.url).await.unwrap() == 0
    })
    .await;

    let shell = Shell::new(ministack.endpoint());
    let summary = shell.json("dlq summary orders", 0);
    let causes = summary["causes"].as_array().unwrap();
    let counts: Vec<_> = causes.iter().map(|cause| json!([cause["count"], cause["error"]])).collect();
    let ledger = json!([1190, "LedgerClosed: ledger # is closed"]);
    assert_eq!(counts, [json!([10_710, "ValidationError: line # is empty"]), ledger, json!([100, ""])]);
    assert_eq!(summary["sources"], json!({ &queues.arn: 12_000 }));

    let redrive = format!("dlq redrive orders --cause {}", causes[1]["id"].as_str().unwrap());
    assert_eq!(shell.json(&format!("{redrive} --dry-run"), 0)["destinations"], json!({ &queues.arn: 1190 }));
    assert_eq!(shell.json(&format!("{redrive} --limit 10 --yes"), 0)["replayed"], 10);
    assert_eq!(ministack.depth(&queues.url).await.unwrap(), 10);
    let report = shell.json(&format!("{redrive} --rate 500 --yes"), 0);
    assert_eq!(report["stayed"], json!([{ "why": "not-chosen", "detail": "", "count": 10_810 }]));

    let replayed = bodies(&sqs, &queues.url, LIMIT).await;
    assert_eq!(replayed.len(), 1190);
    assert_eq!(BTreeSet::from_iter(replayed), (0..11_900).filter(is_mended).map(body).collect());
    let depth = sqs.describe(&queues.dlq_url).await.unwrap().depth;
    assert_eq!((depth.visible, depth.hidden), (10_810, 0));

    let audit = shell.json(&format!("dlq audit {} --messages", report["run"].as_str().unwrap()), 0);
    assert!(audit["sittings"][0]["who"].as_str().unwrap().contains(" as arn:aws:"), "{}", audit["sittings"]);
    assert_eq!((audit["messages"].as_array().unwrap().len(), &audit["removed"]), (11_990, &json!(1180)));
    assert_eq!(shell.json("dlq audit --id m-11000", 0)["runs"][0]["messages"][0]["fate"], "replayed");
}

#[tokio::test(flavor = "multi_thread")]
async fn fifo_groups_that_sqs_moved_come_back_in_order() {
    let ministack = Ministack::start();
    let (queues, sqs) = (ministack.create_queues("orders.fifo", 1, 30).await.unwrap(), Sqs::new(ministack.aws()));
    let shell = Shell::new(ministack.endpoint());
    let lines: Vec<_> = (0..45).map(|n| json!({ "group": n % 3, "n": n }).to_string()).collect();
    std::fs::write(shell.folder.path().join("in.jsonl"), lines.join("\n")).unwrap();
    shell.text("send orders.fifo in.jsonl --group-by group", 0);
    let how = Receive { max: 10, wait: Duration::ZERO, visibility: Duration::from_secs(1) };
    backstop_tests::eventually("SQS has moved them all", async || {
        sqs.receive(&queues.url, how).await.unwrap();
        ministack.depth(&queues.url).await.unwrap() == 0
    })
    .await;

    assert!(shell.text("dlq summary orders-dlq.fifo", 3).contains("first ten of a group"));
    assert_eq!(shell.json("dlq redrive orders-dlq.fifo --yes", 0)["replayed"], 45);
    let mut received = Vec::new();
    while let deliveries @ [_, ..] = &sqs.receive(&queues.url, Receive { visibility: LIMIT, ..how }).await.unwrap()[..]
    {
        received.extend(
            deliveries.iter().map(|delivery| (delivery.content.group.clone(), delivery.content.body.to_string())),
        );
        sqs.delete(&queues.url, &deliveries.iter().map(|delivery| &delivery.receipt).collect::<Vec<_>>())
            .await
            .unwrap();
    }
    let mut sent: Vec<_> = lines.into_iter().enumerate().map(|(n, line)| (Some((n % 3).to_string()), line)).collect();
    [&mut sent, &mut received].into_iter().for_each(|all| all.sort_by_key(|(group, _)| group.clone()));
    assert_eq!(received, sent);
}
