//! Ordering keys.

use backstop_engine::{Content, Outcome};
use serde_json::json;

use crate::rig::{Rig, keyed};
use crate::worker::{ATTEMPTS, Log};

fn of_key(log: &Log, key: char) -> Vec<String> {
    log.bodies().into_iter().filter(|body| body.ends_with(key)).collect()
}

#[tokio::test]
async fn a_failure_holds_only_its_own_key_and_repeats_nothing_else() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({ "enableMessageOrdering": true })).await;
    let of_a = ["1a", "flaky a", "3a", "4a", "5a", "6a"].map(|body| keyed("a", body));
    rig.send(of_a.into_iter().chain([keyed("b", "1b"), keyed("b", "2b"), Content::new("flaky, keyless")])).await;
    let log = Log::default();
    log.work_until(&rig, |log| log.finished() == 9).await;

    assert_eq!(of_key(&log, 'a'), ["1a", "flaky a", "flaky a", "flaky a", "3a", "4a", "5a", "6a"]);
    assert_eq!(of_key(&log, 'b'), ["1b", "2b"]);
    assert_eq!(log.calls_for("flaky, keyless").len(), 3);
}

#[tokio::test]
async fn a_worker_that_stops_hands_a_waiting_key_back_in_order() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({ "enableMessageOrdering": true })).await;
    rig.send(["flaky a", "2a", "3a"].map(|body| keyed("a", body))).await;
    let log = Log::default();
    log.work_until(&rig, |log| log.count(|outcome| matches!(outcome, Outcome::Waiting { .. })) > 0).await;
    log.work_until(&rig, |log| log.finished() == 3).await;
    assert_eq!(log.bodies(), ["flaky a", "flaky a", "flaky a", "2a", "3a"]);
}

/// Google counts nothing here, and no worker lasts for as many attempts as the policy allows.
#[tokio::test]
async fn attempts_outlast_restarts_with_no_dead_letter_policy() {
    let rig = Rig::anywhere().await;
    rig.subscribe("orders", json!({ "enableMessageOrdering": true })).await;
    rig.send(["broken a", "2a"].map(|body| keyed("a", body))).await;
    let log = Log::default();
    while log.finished() < 2 {
        let calls = log.calls_for("broken a").len();
        assert!(calls < 5 * ATTEMPTS as usize, "it is never parked");
        log.work_until(&rig, |log| log.finished() == 2 || log.calls_for("broken a").len() >= calls + 3).await;
    }
    assert!(log.calls_for("broken a").len() >= ATTEMPTS as usize, "it was parked early");
    assert_eq!(Vec::from_iter(rig.dead_letters().await.iter().map(|letter| letter.body())), ["broken a"]);
    assert_eq!((log.bodies().pop().unwrap(), log.calls_for("2a").len()), ("2a".into(), 1));
}
