//! What `doctor` finds on the service, where there are permissions and expiry.

use serde_json::{Value, json};

use crate::rig::{Rig, json_of};

fn checks(rig: &Rig, status: i32) -> Vec<String> {
    let diagnosis = json_of(rig.logged_in(), &["doctor", &rig.queue], status);
    assert_eq!(diagnosis["unread"], json!([]));
    let findings = diagnosis["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] != "note");
    let mut checks: Vec<String> = findings.map(|finding| finding["check"].as_str().unwrap().into()).collect();
    checks.sort();
    checks
}

fn merged(mut settings: Value, more: Value) -> Value {
    settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    settings
}

#[tokio::test]
async fn what_backstop_sets_up_is_sound() {
    let rig = Rig::on_model().await;
    rig.subscribe("orders", rig.forwarding(100).await).await;
    rig.connect().prepare(&rig.queue).await.unwrap();
    assert_eq!(checks(&rig, 0), [""; 0]);
}

#[tokio::test]
async fn each_setting_that_loses_or_delays_messages_is_named() {
    let rig = Rig::on_model().await;
    let hostile = json!({ "retryPolicy": {}, "pushConfig": { "pushEndpoint": "https://example.com" } });
    rig.subscribe("orders", merged(rig.forwarding(5).await, hostile)).await;
    rig.subscribe("review", json!({ "topic": "failed", "messageRetentionDuration": "3600s" })).await;
    rig.model().project().agent_lacks_roles = true;
    rig.model().project().denied.push(("pubsub.topics.publish", "failed"));
    let expected = [
        "dlq-expires",
        "dlq-retention",
        "forwarding-role",
        "forwarding-role",
        "not-pull",
        "permission",
        "retry-policy",
    ];
    assert_eq!(checks(&rig, 3), expected);
}
