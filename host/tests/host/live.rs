//! Hot swaps from a file, shadows and settings.

use std::fs;
use std::time::Duration;

use backstop_engine::{Policies, PolicyNews, Vars};
use backstop_host::{Fault, LivePolicy, LoadError, Policy, SecretKey, Settings, Source};
use backstop_tests::eventually;
use tempfile::NamedTempFile;

use crate::components::{self, TRIGGER};
use crate::support::{Hands, ask, at, denied_aws, failing_with, ledger, rule_in_force};

fn file_of(wasm: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, wasm).unwrap();
    file
}

fn following(file: &NamedTempFile, hands: &Hands) -> LivePolicy {
    LivePolicy::new(hands.settings(at(file.path())), denied_aws())
}

#[tokio::test]
async fn with_no_location_the_stock_policy_decides() {
    let policy = LivePolicy::new(Hands::default().settings(Source::Stock), denied_aws());
    let answer = policy.for_batch().classify(&failing_with("TimeoutError")).await;
    assert!(answer.policy.starts_with("stock@"));
    assert_eq!(answer.verdict.unwrap().rule, "stock/timeout");
    assert_eq!(policy.take_news(), PolicyNews::default());
}

#[tokio::test]
async fn healthy_batches_bring_a_changed_file_in_but_a_batch_keeps_its_version() {
    let (file, hands) = (file_of(&ledger(1, "permanent")), Hands::default());
    let policy = following(&file, &hands);
    let mut long_batch = policy.for_batch();
    let before = long_batch.classify(&failing_with("LedgerClosed")).await;
    assert!(before.policy.starts_with("orders@1#"));

    fs::write(&file, ledger(2, "transient")).unwrap();
    hands.advance(20);
    drop(policy.for_batch());
    eventually("the swap is counted", async || policy.take_news().swaps == 1).await;
    eventually("it is in force", async || ask(&policy).await.policy.starts_with("orders@2#")).await;
    assert_eq!(long_batch.classify(&failing_with("LedgerClosed")).await, before);
}

#[tokio::test]
async fn a_broken_or_missing_file_changes_nothing_and_is_counted_while_it_lasts() {
    let file = file_of(&ledger(1, "permanent"));
    let policy = following(&file, &Hands::default());
    let first = policy.check().await.unwrap();

    fs::write(&file, components::with_classify(components::TRAP)).unwrap();
    for _ in 0..2 {
        assert!(matches!(policy.check().await, Err(LoadError::Trial { .. })));
    }
    fs::remove_file(&file).unwrap();
    assert!(policy.check().await.unwrap_err().to_string().contains("No such file"));
    assert_eq!(ask(&policy).await.policy, first);

    fs::write(&file, ledger(1, "permanent")).unwrap();
    assert_eq!(policy.check().await, Ok(first));
    assert_eq!(policy.take_news(), PolicyNews { failed_loads: 3, ..PolicyNews::default() });
}

#[tokio::test]
async fn the_stock_policy_stands_in_for_an_optional_one_only_until_it_is_published() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.wasm");
    let optional =
        |source| LivePolicy::new(Settings { optional: true, ..Hands::default().settings(source) }, denied_aws());
    let policy = optional(at(&path));
    assert!(policy.check().await.unwrap().starts_with("stock@"));

    fs::write(&path, ledger(1, "permanent")).unwrap();
    let published = policy.check().await.unwrap();
    fs::remove_file(&path).unwrap();
    assert!(policy.check().await.is_err() && published.starts_with("orders@1#"));
    assert_eq!(ask(&policy).await.policy, published);

    let unreachable = optional("s3://policies/orders.wasm".parse().unwrap());
    assert!(ask(&unreachable).await.verdict.is_err());
}

#[tokio::test]
async fn a_looping_policy_uses_up_the_time_of_one_batch_and_leaves_the_thread_free() {
    let file = file_of(&components::misbehaving(components::ENDLESS_LOOP));
    let settings = Settings { timeout: Duration::from_millis(5), ..Hands::default().settings(at(file.path())) };
    let policy = LivePolicy::new(settings, denied_aws());
    policy.check().await.unwrap();

    // This runtime has one thread, so a call made on it would end in OutOfFuel before any timer fired.
    let mut batch = policy.for_batch();
    for error_type in [TRIGGER, "Other"] {
        assert_eq!(batch.classify(&failing_with(error_type)).await.verdict, Err(Fault::TooSlow.to_string()));
    }
    eventually("a later batch is answered", async || rule_in_force(&policy).await == "wat").await;
}

#[tokio::test]
async fn a_call_too_heavy_for_the_callers_thread_still_gets_its_verdict() {
    let count_down = "(i32.store (i32.const 700) (i32.const 2000000))
        (loop $again
          (i32.store (i32.const 700) (i32.sub (i32.load (i32.const 700)) (i32.const 1)))
          (br_if $again (i32.load (i32.const 700))))";
    let file = file_of(&components::misbehaving(count_down));
    let mut batch = following(&file, &Hands::default()).for_batch();
    for error_type in ["Other", TRIGGER, TRIGGER, "Other"] {
        assert_eq!(batch.classify(&failing_with(error_type)).await.verdict.unwrap().rule, "wat");
    }
}

#[tokio::test]
async fn a_shadow_is_counted_where_it_differs_and_decides_nothing() {
    let live = file_of(&ledger(1, "permanent"));
    let mut alone = Policy::from_file(live.path()).unwrap().session();
    let shadows = [(ledger(2, "transient"), 1), (components::misbehaving(components::TRAP), 2)];
    for (wasm, disagreements) in shadows {
        let shadow = file_of(&wasm);
        let settings = Settings { shadow: Some(at(shadow.path())), ..Hands::default().settings(at(live.path())) };
        let policy = LivePolicy::new(settings, denied_aws());
        let mut counted = 0;
        let mut batch = policy.for_batch();
        for error_type in [TRIGGER, "TimeoutError", "LedgerClosed"] {
            let case = failing_with(error_type);
            assert_eq!(batch.classify(&case).await.verdict.ok(), alone.classify(&case).ok());
        }
        drop(batch);
        eventually("the shadow has caught up", async || {
            counted += policy.take_news().shadow_disagreements;
            counted > 0
        })
        .await;
        assert_eq!(counted, disagreements);
    }
}

#[tokio::test]
async fn with_keys_only_a_policy_that_one_of_them_signed_is_accepted() {
    let [retiring, trusted, stranger] = [(); 3].map(|()| SecretKey::generate().unwrap());
    let file = file_of(&trusted.sign(&ledger(1, "permanent")).unwrap());
    let keys = vec![retiring.public(), trusted.public()];
    let policy = LivePolicy::new(Settings { keys, ..Hands::default().settings(at(file.path())) }, denied_aws());
    policy.check().await.unwrap();

    let next = ledger(2, "permanent");
    for (wasm, error) in [(next.clone(), LoadError::Unsigned), (stranger.sign(&next).unwrap(), LoadError::BadSignature)]
    {
        fs::write(&file, wasm).unwrap();
        assert_eq!(policy.check().await, Err(error));
        assert_eq!(rule_in_force(&policy).await, "v1");
    }
}

#[test]
fn a_wrong_setting_is_named_and_a_secret_is_not_repeated() {
    let secret = SecretKey::generate().unwrap().reveal();
    let wrong = [
        ("BACKSTOP_POLICY", "s3://bucket-only"),
        ("BACKSTOP_POLICY_SHADOW", "https://example.com/policy.wasm"),
        ("BACKSTOP_POLICY_REFRESH", "20"),
        ("BACKSTOP_POLICY_KEYS", ","),
        ("BACKSTOP_POLICY_KEYS", &secret),
    ];
    for (name, value) in wrong {
        let error = Settings::from_vars(&Vars::from_iter([(name, value)])).unwrap_err().to_string();
        assert!(error.starts_with(name) && !error.contains(&secret[20..]), "{error}");
    }
    assert_eq!(Settings::from_vars(&Vars::from_iter([("BACKSTOP_POLICY", " ")])).unwrap().policy, Source::Stock);
}
