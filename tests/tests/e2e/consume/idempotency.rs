//! Doing a message's work once, and the two stores.

use std::sync::Arc;

use anyhow::Result;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
};
use backstop_aws::DynamoStore;
use backstop_driver::{ParkedKeys, Store};
use backstop_embedded::Embedded;
use backstop_engine::{Attribute, CONTEXT_ATTRIBUTE, Content, IdempotencyKey, Stage, Timestamp};
use backstop_tests::{Front, Function, Mapping, Ministack, command, example};

use super::rig::{HOUR, Rig, SECOND};

fn once_by(key: &str) -> Rig {
    let mut rig = Rig::new("orders", 5);
    rig.settings.idempotency = Some(key.parse::<IdempotencyKey>().unwrap());
    rig
}

#[tokio::test(start_paused = true)]
async fn a_business_key_is_handled_once_and_a_body_without_it_is_parked() {
    let mut rig = once_by("body.order.id");
    rig.put(&[
        r#"{"order":{"id":7}}"#,
        r#"{"order":{"id":7},"again":true}"#,
        r#"{"order":{"id":8}}"#,
        r#"{"order":{}}"#,
    ]);
    rig.drain().await;
    assert_eq!(rig.calls(), [r#"{"order":{"id":7}}"#, r#"{"order":{"id":8}}"#]);
    assert_eq!(rig.only_context().error.unwrap().stage, Stage::Decode);

    tokio::time::sleep(31 * 24 * HOUR).await;
    rig.put(&[r#"{"order":{"id":7}}"#]);
    rig.drain().await;
    assert_eq!(rig.calls().len(), 3, "the window is over");
}

#[tokio::test(start_paused = true)]
async fn two_dead_letters_of_one_message_are_replayed_once() {
    let mut rig = once_by("message-id");
    rig.put(&["poison"]);
    rig.drain().await;
    rig.put_content(rig.sqs.peek(&rig.dlq).remove(0).delivery.content);
    rig.move_back();
    rig.mended = true;
    rig.drain().await;
    assert_eq!(rig.calls(), ["poison", "poison"]);
}

fn with_first_id(id: &str, body: &str) -> Content {
    let context = Attribute::text(format!(r#"{{"v":1,"state":"redriven","id":"{id}"}}"#));
    Content { attributes: [(CONTEXT_ATTRIBUTE.to_owned(), context)].into(), ..Content::new(body) }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_in_progress_waits_and_runs_if_the_claim_lapses() {
    let mut rig = once_by("message-id");
    rig.put_content(with_first_id("m", "hang"));
    rig.put_content(with_first_id("m", "hang"));
    assert_eq!(rig.step().await, ["hang", "hang"]);
    assert_eq!(rig.calls().len(), 1);
    rig.mended = true;
    rig.drain().await;
    assert_eq!((rig.calls().len(), rig.dead_letters().len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_borrowed_first_id_hides_no_other_message() {
    let mut rig = once_by("message-id");
    rig.put_content(with_first_id("m", "one"));
    rig.put_content(with_first_id("m", "another"));
    rig.drain().await;
    assert_eq!(rig.calls(), ["one", "another"]);
}

#[test]
fn an_unreachable_store_means_retry() {
    let front = Front::default();
    let (queue, _) = front.sqs().create_with_dlq("orders", 5);
    front.map(Mapping::new(&queue));
    let id = front.sqs().put(&queue, Content::new(r#"{"id":"o-1"}"#)).unwrap();
    let settings = [("BACKSTOP_IDEMPOTENCY", "body.id"), ("BACKSTOP_STATE_TABLE", "not-served-here")];
    let function = Function::start(command(example("scripted"), front.endpoint()).envs(settings));
    let outcome = function.deliver(front.sqs(), &queue, &front.sqs().take(&queue, 1), 30 * SECOND);
    assert_eq!(outcome.failed_ids(), [id]);
    assert!(
        outcome.json_logs().iter().any(|line| line["stage"] == "store" && line["outcome"] == "retry"),
        "{}",
        outcome.logs
    );
}

async fn keeps_the_contract(store: &dyn Store) -> Result<()> {
    let at = |seconds: u64| Timestamp::from_millis((4_000_000_000 + seconds) * 1000);
    assert_eq!(store.put_new("k", "mine", at(10), at(0)).await?, None);
    let standing = store.put_new("k", "theirs", at(15), at(5)).await?.unwrap();
    assert_eq!((standing.value.as_str(), standing.expires), ("mine", at(10)));

    assert!(!store.compare_and_swap("k", Some("theirs"), Some("theirs"), Some(at(99))).await?);
    assert!(store.compare_and_swap("k", Some("mine"), Some("mine"), Some(at(20))).await?);
    assert!(store.put_new("k", "theirs", at(30), at(15)).await?.is_some());
    assert_eq!(store.put_new("k", "theirs", at(30), at(20)).await?, None);

    assert!(!store.compare_and_swap("k", Some("mine"), None, None).await?);
    assert!(!store.compare_and_swap("k", None, Some("first"), None).await?);
    assert!(!store.compare_and_swap("k", None, None, None).await?);
    assert_eq!(store.get("k").await?.as_deref(), Some("theirs"));
    store.put("k", "for good", None).await?;
    assert!(store.put_new("k", "late", at(9999), at(999)).await?.is_some());
    store.remove("k").await?;
    assert!(!store.compare_and_swap("k", Some("for good"), Some("undone"), None).await?);
    assert!(store.compare_and_swap("k", None, Some("first"), None).await?);
    assert!(store.compare_and_swap("k", Some("first"), None, None).await?);
    assert_eq!(store.get("k").await?, None);
    Ok(())
}

#[tokio::test]
async fn sqlite_keeps_the_stores_contract() -> Result<()> {
    keeps_the_contract(&Embedded::in_memory()?).await
}

#[tokio::test]
async fn dynamodb_keeps_the_stores_contract_and_reads_version_1() -> Result<()> {
    let stack = Ministack::start();
    let client = aws_sdk_dynamodb::Client::new(&stack.config());
    let key = KeySchemaElement::builder().attribute_name("pk").key_type(KeyType::Hash).build()?;
    let definition =
        AttributeDefinition::builder().attribute_name("pk").attribute_type(ScalarAttributeType::S).build()?;
    let table = client.create_table().table_name("state").billing_mode(BillingMode::PayPerRequest);
    table.key_schema(key).attribute_definitions(definition).send().await?;
    let store = Arc::new(DynamoStore::new(stack.aws(), "state"));
    keeps_the_contract(&*store).await?;

    let item = client.put_item().table_name("state").item("v", AttributeValue::N("1".into()));
    let item = item.item("pk", AttributeValue::S("parked#q.fifo#g".into()));
    item.item("value", AttributeValue::S(r#"{"waiting":["m-1","m-2"],"handled":[]}"#.into())).send().await?;
    assert_eq!(ParkedKeys::new(&*store, "q.fifo").get("g").await?.waiting(), ["m-1", "m-2"]);
    Ok(())
}
