//! Publishing to S3 under traffic, in ministack.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use backstop_driver::{Receive, Sink, Source};
use backstop_engine::{Content, Message, Outgoing};
use backstop_host::{Change, Loader, Policy, ReleaseError, Releases};
use backstop_sqs::Sqs;
use backstop_tests::{Ministack, Queues, eventually, example};
use serde_json::{Value, json};

use super::Desk;

const LOCATION: &str = "s3://policies/orders.wasm";

/// Sends healthy messages and closed ledgers, and collects the dead letters.
struct Traffic {
    sqs: Sqs,
    queues: Queues,
    rounds: usize,
    /// The version that parked each closed ledger, and why.
    parked: BTreeMap<String, (String, String)>,
}

impl Traffic {
    /// Sends rounds until one's closed ledger is parked by `version`, and says why it was.
    async fn until_parked_by(&mut self, version: &Value) -> String {
        for _ in 0..200 {
            let (policy, rule) = self.round().await;
            if policy == *version {
                return rule;
            }
        }
        panic!("{version} never came into force");
    }

    async fn round(&mut self) -> (String, String) {
        self.rounds += 1;
        let id = format!("closed-{}", self.rounds);
        let healthy = (0..4).map(|number| json!({ "id": format!("fine-{}-{number}", self.rounds) }));
        let bodies = healthy.chain([json!({ "id": id, "fail": { "type": "LedgerClosed", "message": "no" } })]);
        let messages: Vec<Outgoing> = bodies.map(|body| Content::new(body.to_string()).into()).collect();
        assert!(self.sqs.send(&self.queues.arn, &Vec::from_iter(&messages)).await.unwrap().iter().all(Result::is_ok));

        eventually("the closed ledger is parked", async || {
            let receive = Receive { max: 10, wait: Duration::ZERO, visibility: Duration::from_hours(1) };
            for delivery in self.sqs.receive(&self.queues.dlq_arn, receive).await.unwrap() {
                let letter = Message::open("dlq", delivery);
                let (body, context) = (serde_json::from_str::<Value>(letter.body()).unwrap(), letter.context.unwrap());
                assert_eq!(context.receives, 1, "{body} met a batch with no policy");
                self.parked.insert(body["id"].as_str().unwrap().into(), (context.policy, context.class.to_string()));
            }
            self.parked.contains_key(&id)
        })
        .await;
        self.parked[&id].clone()
    }
}

#[tokio::test]
async fn a_publish_a_corrupt_upload_and_a_rollback_lose_nothing() -> Result<()> {
    let stack = Ministack::start();
    let s3 = aws_sdk_s3::Client::from_conf(
        aws_sdk_s3::config::Builder::from(&stack.config()).force_path_style(true).build(),
    );
    s3.create_bucket().bucket("policies").send().await?;
    let desk = Desk::new(stack.endpoint());
    desk.write(
        "v2.toml",
        "version = '2'\n[[rule]]\nname = 'ledger'\nerror-type = 'LedgerClosed'\nclass = 'transient'\naction = 'park'",
    );
    let publish = |rules| desk.json(&format!("policy publish {rules} {LOCATION}"), 0)["release"]["policy"].clone();
    let first = publish("v1.toml");

    let (queues, handled) = (stack.create_queues("orders", 5, 60).await?, desk.path("handled"));
    let variables = [
        ("BACKSTOP_POLICY", LOCATION),
        ("BACKSTOP_POLICY_REFRESH", "200ms"),
        ("BACKSTOP_POLICY_TIMEOUT", "20s"),
        ("SCRIPTED_LOG", handled.to_str().unwrap()),
    ];
    stack.create_function("consumer", &example("scripted"), &variables).await?;
    stack.create_mapping("consumer", &queues.arn, true).await?;
    let mut traffic = Traffic { sqs: Sqs::new(stack.aws()), queues, rounds: 0, parked: BTreeMap::new() };
    assert_eq!(traffic.until_parked_by(&first).await, "permanent");

    let second = publish("v2.toml");
    assert_eq!(traffic.until_parked_by(&second).await, "transient");

    s3.put_object()
        .bucket("policies")
        .key("orders.wasm")
        .body(b"\0asm\x0d\0\x01\0\x01\x7f".to_vec().into())
        .send()
        .await?;
    for _ in 0..3 {
        tokio::time::sleep(Duration::from_millis(300)).await;
        // An instance that was idle while the second was in force still has the first.
        let (policy, _) = traffic.round().await;
        assert!(policy == second || policy == first, "{policy} was never published");
    }
    assert!(desk.json(&format!("policy history {LOCATION}"), 3)["problem"].as_str().unwrap().contains("cut short"));

    let restored = desk.json(&format!("policy rollback {LOCATION}"), 0);
    assert!(restored["release"]["by"].as_str().unwrap().starts_with("arn:aws:"), "{restored}");
    assert_eq!(traffic.until_parked_by(&first).await, "permanent");

    eventually("the queue is empty", async || stack.depth(&traffic.queues.url).await.unwrap() == 0).await;
    let calls = std::fs::read_to_string(handled)?;
    let calls: Vec<_> = calls.lines().collect();
    assert_eq!((calls.len(), BTreeSet::from_iter(&calls).len()), (traffic.rounds * 5, traffic.rounds * 5));
    assert_eq!(traffic.parked.len(), traffic.rounds);

    // Two people publish at once, and S3's conditional write refuses the slower.
    let slower = Releases::open(LOCATION.parse()?, stack.aws(), Loader::default()).await?;
    publish("v2.toml");
    let refused = slower.publish(backstop_host::STOCK_WASM, &Policy::stock()?, &Change::default()).await;
    assert!(matches!(refused, Err(ReleaseError::Conflict(_))), "{refused:?}");
    Ok(())
}
