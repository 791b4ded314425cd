//! Every command, from nothing but a subscription.

use reqwest::Method;
use serde_json::json;

use crate::rig::{Rig, json_of};

/// Fails `invalid` for good and `flaky` once, until a file says that the bug is fixed.
pub(crate) const HANDLER: &str = r#"body=$(cat)
[ -e fixed ] || case $body.$BACKSTOP_ATTEMPT in
  invalid.*) echo 'no lines' >&2; exit 65 ;;
  flaky.1) echo '{"type": "Busy", "class": "throttled", "retryAfter": 1}' >&2; exit 1 ;;
esac
echo "$body" >> handled"#;

pub(crate) fn handled(rig: &Rig) -> Vec<String> {
    let mut bodies: Vec<_> =
        std::fs::read_to_string(rig.folder.path().join("handled")).unwrap().lines().map(Into::into).collect();
    bodies.sort();
    bodies
}

#[tokio::test]
async fn send_run_summary_and_redrive_finish_every_message() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({})).await;
    std::fs::write(rig.folder.path().join("input"), "fine\nflaky\ninvalid\n").unwrap();
    let run = ["run", &rig.queue, "--until-empty", "--", "sh", "-c", HANDLER];

    assert_eq!(json_of(rig.command(), &["send", &rig.queue, "input"], 0)["sent"], 3);
    json_of(rig.command(), &run, 0);
    assert_eq!(handled(&rig), ["fine", "flaky"]);
    for _ in 0..3 {
        let summary = json_of(rig.command(), &["dlq", "summary", &rig.queue], 0);
        assert!(summary["coverage"]["seen"] == 1 && summary.to_string().contains("no lines"), "{summary}");
    }

    std::fs::write(rig.folder.path().join("fixed"), "").unwrap();
    json_of(rig.command(), &["dlq", "redrive", &rig.queue, "--yes"], 0);
    json_of(rig.command(), &run, 0);
    assert_eq!(handled(&rig), ["fine", "flaky", "invalid"]);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn send_takes_a_key_or_a_group_as_the_ordering_key() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({})).await;
    for flag in ["--key", "--group"] {
        json_of(rig.command(), &["send", &rig.queue, "--body", "order", flag, "customer"], 0);
        assert_eq!(rig.pull("orders").await.last().unwrap()["message"]["orderingKey"], "customer");
    }
}

#[tokio::test]
async fn looking_makes_nothing() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({})).await;
    let status = json_of(rig.command(), &["status", &rig.queue], 0);
    assert_eq!(status.get("visible"), Some(&json!(null)), "a depth that is not known is not shown as zero");
    json_of(rig.command(), &["doctor", &rig.queue], 0);
    assert_eq!(json_of(rig.command(), &["dlq", "summary", &rig.queue], 0)["coverage"]["seen"], 0);
    let all = rig.call(Method::GET, "subscriptions", json!({})).await;
    assert_eq!(all["subscriptions"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_missing_subscription_is_named() {
    let rig = Rig::anywhere().await;
    let said = json_of(rig.command(), &["run", &rig.queue, "--", "true"], 1).to_string();
    assert!(said.contains("subscriptions/orders"), "{said}");
}

#[tokio::test]
async fn doctor_reports_a_dead_letter_topic_that_has_no_subscription_or_is_gone() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", rig.forwarding(5).await).await;
    let worst = || json_of(rig.command(), &["doctor", &rig.queue], 3)["findings"][0]["check"].clone();
    assert_eq!(worst(), "dlq-unsubscribed");
    rig.call(Method::DELETE, "topics/failed", json!({})).await;
    assert_eq!(worst(), "no-dlq-topic");
}
