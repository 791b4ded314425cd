//! The embedded queue, export, journal, context, state items and pause tag that the first release wrote.

use std::fs;
use std::process::Command;

use aws_sdk_dynamodb::types::{AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType};
use backstop_engine::{Attribute, CONTEXT_ATTRIBUTE, Content, Timestamp};
use backstop_tests::{Front, Mapping, Ministack, backstop, no_aws};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{copy_of, fixture, json_fixture, json_of};

/// The `backstop` command, in a folder.
fn command_in(folder: &TempDir, endpoint: &str, words: &str) -> Command {
    let mut command = backstop(endpoint);
    command.args(words.split(' ')).env("BACKSTOP_JOURNALS", "journals").current_dir(folder);
    command
}

fn json_lines(folder: &TempDir, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(folder.path().join(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn export(folder: &TempDir, endpoint: &str, queue: &str) -> Vec<Value> {
    json_of(&mut command_in(folder, endpoint, &format!("dlq export {queue} again.jsonl")));
    json_lines(folder, "again.jsonl")
}

#[test]
fn an_embedded_queue_keeps_its_messages_and_dead_letters() {
    let folder = copy_of(&fixture(""));
    let (replayed, parked): (Vec<_>, Vec<_>) =
        json_lines(&folder, "export.jsonl").into_iter().partition(|letter| letter["context"]["class"] == "unknown");
    assert_eq!((export(&folder, no_aws(), "orders.db"), parked.len()), (parked.clone(), 4));

    let record = r#"printf '%s %s\n' "$(cat)" "$BACKSTOP_ATTRIBUTES" >>handled"#;
    let run = command_in(&folder, no_aws(), "run orders.db --concurrency 1 -- sh -c").arg(record).output().unwrap();
    let handled = fs::read_to_string(folder.path().join("handled")).unwrap_or_else(|_| panic!("{run:?}"));
    let first = format!(r#"{} {{"tenant":{{"type":"String","text":"acme"}}}}"#, replayed[0]["body"].as_str().unwrap());
    assert_eq!(handled.lines().collect::<Vec<_>>(), [&first, r#"{"id": "waiting"} {}"#]);
}

#[test]
fn an_export_is_imported_whole() {
    let folder = copy_of(&fixture(""));
    json_of(&mut command_in(&folder, no_aws(), "dlq import trial.db export.jsonl"));
    let contents = |letters: Vec<Value>| -> Vec<Value> {
        letters.iter().map(|letter| json!([letter["body"], letter["attributes"], letter["context"]])).collect()
    };
    let written = contents(json_lines(&folder, "export.jsonl"));
    assert_eq!((contents(export(&folder, no_aws(), "trial.db")), written.len()), (written.clone(), 5));
}

#[test]
fn a_journal_tells_of_its_run_and_of_each_message() {
    let folder = copy_of(&fixture(""));
    let file = fs::read_dir(fixture("journals")).unwrap().next().unwrap().unwrap().file_name();
    let entries = json_lines(&folder, &format!("journals/{}", file.display()));
    let run = entries[0]["run"].as_str().unwrap();
    let output = command_in(&folder, no_aws(), &format!("dlq audit {run} --messages")).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();

    let fates: Vec<_> = entries.iter().filter(|entry| entry["event"] == "fate").collect();
    assert_eq!(fates.len(), 5);
    for fate in fates {
        let (id, what) = (fate["id"].as_str().unwrap(), if fate["fate"] == "stayed" { "stay" } else { "replay" });
        assert!(said.lines().any(|line| line.contains(id) && line.contains(what)), "{fate} is not in {said}");
    }
    let who = entries[0]["who"].as_str().unwrap();
    assert!([who, "discount", "Replayed 1"].iter().all(|part| said.contains(part)), "{said}");
}

#[test]
fn a_context_is_read_whole() {
    let front = Front::default();
    let (_, dead_letters) = front.sqs().create_with_dlq("orders", 20);
    let context = Attribute::text(fs::read_to_string(fixture("context.json")).unwrap());
    let attributes = [(CONTEXT_ATTRIBUTE.to_owned(), context)].into_iter().collect();
    front.sqs().put(&dead_letters, Content { attributes, ..Content::new("{}") }).unwrap();

    let mut written = json_fixture("context.json");
    written.as_object_mut().unwrap().remove("v");
    assert_eq!(export(&TempDir::new().unwrap(), front.endpoint(), "orders")[0]["context"], written);
}

#[test]
fn a_pause_tag_says_since_when() {
    let front = Front::default();
    let (queue, _) = front.sqs().create_with_dlq("orders", 20);
    front.map(Mapping { enabled: false, ..Mapping::new(&queue) });
    let mapping = || json_of(backstop(front.endpoint()).args(["status", "orders"]))["mappings"][0].clone();

    let tags = json_fixture("pause-tags.json");
    let (key, value) = tags.as_object().unwrap().iter().next().unwrap();
    let ((prefix, _uuid), value) = (key.rsplit_once(':').unwrap(), value.as_str().unwrap());
    front.tag(&queue, &format!("{prefix}:{}", mapping()["uuid"].as_str().unwrap()), value);

    let paused_at = Timestamp::from_millis(value.rsplit(' ').next().unwrap().parse().unwrap());
    let status = mapping();
    assert_eq!((&status["paused_by"], &status["paused_at"]), (&json!("person"), &json!(paused_at)));
}

async fn restore_state_table(ministack: &Ministack) {
    let dynamodb = aws_sdk_dynamodb::Client::new(&ministack.config());
    let key = KeySchemaElement::builder().attribute_name("pk").key_type(KeyType::Hash).build().unwrap();
    let text = AttributeDefinition::builder().attribute_name("pk").attribute_type("S".into()).build().unwrap();
    let table = dynamodb.create_table().table_name("state").key_schema(key).attribute_definitions(text);
    table.billing_mode(BillingMode::PayPerRequest).send().await.unwrap();

    let attribute = |typed: &Value| match typed["S"].as_str() {
        Some(text) => AttributeValue::S(text.into()),
        None => AttributeValue::N(typed["N"].as_str().unwrap().into()),
    };
    for item in json_fixture("state-items.json").as_array().unwrap() {
        let item = item.as_object().unwrap().iter().map(|(name, typed)| (name.clone(), attribute(typed)));
        dynamodb.put_item().table_name("state").set_item(Some(item.collect())).send().await.unwrap();
    }
}

#[tokio::test]
async fn state_items_still_mark_a_handled_key_and_a_parked_group() {
    let (ministack, folder) = (Ministack::start(), TempDir::new().unwrap());
    restore_state_table(&ministack).await;
    ministack.create_queues("orders.fifo", 20, 30).await.unwrap();
    let orders = [("handled", "good"), ("new", "good"), ("follower", "bad")];
    let orders = orders.map(|(id, group)| json!({ "id": id, "group": group }).to_string());
    fs::write(folder.path().join("orders.jsonl"), orders.join("\n")).unwrap();
    json_of(&mut command_in(&folder, ministack.endpoint(), "send orders.fifo orders.jsonl --group-by group"));

    let settings =
        [("BACKSTOP_STATE_TABLE", "state"), ("BACKSTOP_ORDER", "park-key"), ("BACKSTOP_IDEMPOTENCY", "body.id")];
    let mut run = command_in(&folder, ministack.endpoint(), "run orders.fifo --until-empty -- tee -a handled");
    let output = run.envs(settings).output().unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("handled")).ok().as_ref(), Some(&orders[1]), "{output:?}");
    let parked = export(&folder, ministack.endpoint(), "orders.fifo");
    assert_eq!((parked.len(), &parked[0]["context"]["reason"]), (1, &json!("follows")));
}
