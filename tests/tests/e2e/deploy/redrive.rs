//! The automatic redrive as the SAM template deploys it, in ministack.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use backstop_driver::Bulk;
use backstop_engine::{Content, Context, Failure, Outgoing};
use backstop_sqs::Sqs;
use backstop_tests::{Function, Ministack, backstop, eventually, no_aws};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::stack::{deploy, succeed};
use super::*;

const FILTER: &str =
    "[[redrive]]\nname = 'fixed'\nerror-type = 'ValidationError'\nbody.kind = 'ledger'\naction = 'redrive'";

/// Uploads a function that runs `program` with these variables, on top of the template's.
async fn upload(ministack: &Ministack, folder: &Path, key: &str, variables: &str, program: &Path) -> Result<()> {
    let bootstrap = folder.join("bootstrap");
    std::fs::write(&bootstrap, format!("#!/bin/sh\nexport {variables}\nexec '{}'\n", program.display()))?;
    std::fs::set_permissions(&bootstrap, std::fs::Permissions::from_mode(0o755))?;
    ministack.upload_zip("code", key, &[("bootstrap", &bootstrap)]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bug_parks_500_and_a_filter_tries_a_few_before_the_fix_and_replays_exactly_those_after_it() -> Result<()> {
    let (ministack, folder) = (Ministack::start(), TempDir::new()?);
    let (log, bug) = (folder.path().join("log"), folder.path().join("bug"));
    // The usual budget would hold most of them on the queue, and need no redrive.
    let consumer = format!("SCRIPTED_LOG='{}' BACKSTOP_PARK_BUDGET=1000", log.display());
    upload(&ministack, folder.path(), "function.zip", &consumer, &example("scripted")).await?;
    let (key, quickly) = ("backstop-redrive-x86_64.zip", "BACKSTOP_REDRIVE_INTERVAL=200ms");
    upload(&ministack, folder.path(), key, quickly, &binary("backstop-redrive")).await?;
    let stack = deploy(&ministack, "orders", &["CodeBucket=code", "Runtime=provided.al2023", "AutoRedrive=true"]);
    let output = |name: &str| stack["outputs"][name].as_str().unwrap();
    let run = |arguments: &[&str]| succeed(backstop(ministack.endpoint()).current_dir(&folder).args(arguments));
    let depth = async |name| ministack.depth(&format!("{}/000000000000/{name}", ministack.endpoint())).await.unwrap();
    let lambda = aws_sdk_lambda::Client::new(&ministack.config());
    let invoke = async || {
        let answer = lambda.invoke().function_name("orders-redrive").payload(b"{}".to_vec().into()).send().await;
        let answer: Value = serde_json::from_slice(answer.unwrap().payload.unwrap().as_ref()).unwrap();
        answer["progress"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
    };
    // Two schedules that overlap, and are far quicker than the template's.
    let invoke_until = async |wanted: [&str; 2]| {
        eventually(wanted[0], async || {
            let (one, other) = tokio::join!(invoke(), invoke());
            wanted.contains(&&*one) || wanted.contains(&&*other)
        })
        .await;
    };
    let publish = |version: u32| {
        std::fs::write(folder.path().join("rules.toml"), format!("version = '{version}'\n{FILTER}")).unwrap();
        run(&["policy", "publish", "rules.toml", output("PolicyUrl")]);
    };
    let take_calls = || {
        let mut calls: Vec<_> = std::fs::read_to_string(&log).unwrap().lines().map(String::from).collect();
        std::fs::write(&log, "").unwrap();
        calls.sort();
        calls
    };

    std::fs::write(&bug, "")?;
    let order = |kind: &str, number: u32| {
        let fail = json!({ "type": "ValidationError", "message": "no" });
        let body = json!({ "id": format!("{kind}-{number:03}"), "kind": kind, "fail": fail, "while": bug });
        Outgoing::from(Content::new(body.to_string()))
    };
    let orders: Vec<_> = (0..20).map(|n| order("stock", n)).chain((0..500).map(|n| order("ledger", n))).collect();
    let sqs = Sqs::new(ministack.aws());
    assert!(Bulk::new(&sqs, output("QueueArn"), PATIENCE).send(&orders).await.iter().all(Result::is_ok));
    eventually("half are parked", async || depth("orders-dlq").await >= 260).await;
    eventually("all are parked", async || (depth("orders").await, depth("orders-dlq").await) == (0, 520)).await;
    take_calls();
    assert_eq!(invoke().await, "no-filter");

    publish(1);
    invoke_until(["stopped", "resting"]).await;
    assert_eq!((invoke().await, depth("orders-dlq").await), ("resting".into(), 520));
    let tried = take_calls();
    assert!((1..=5).contains(&tried.len()), "{tried:?}");

    std::fs::remove_file(&bug)?;
    publish(2);
    for left in [500, 200, 20] {
        eventually("the waves widen", async || !invoke().await.is_empty() && depth("orders-dlq").await <= left).await;
    }
    invoke_until(["finished", "idle"]).await;
    assert_eq!(take_calls(), Vec::from_iter((0..500).map(|number| format!("ledger-{number:03}"))));
    assert_eq!((depth("orders").await, depth("orders-dlq").await), (0, 20));

    let audit: Value = serde_json::from_str(&run(&["dlq", "audit", "--json", "--journals", output("JournalsUrl")]))?;
    let runs = audit["runs"].as_array().unwrap().iter().map(|run| json!([run["ending"], run["replayed"]]));
    assert_eq!(runs.collect::<Vec<_>>(), [json!(["coming-back", tried.len()]), json!(["finished", 500])]);
    assert_eq!(audit["runs"][1]["sittings"][0]["who"], "the function orders-redrive");
    Ok(())
}

#[test]
fn neither_the_function_nor_a_worker_starts_without_journals_that_last() {
    let mut function = command(binary("backstop-redrive"), no_aws());
    function.envs([("BACKSTOP_REDRIVE_QUEUE", "orders"), ("BACKSTOP_POLICY", "stock"), ("BACKSTOP_JOURNALS", "here")]);
    let logs = Function::start(&mut function).invoke("{}", PATIENCE).logs;
    assert!(logs.contains("set BACKSTOP_JOURNALS to s3://"), "{logs}");

    let (front, _) = account();
    let mut worker = backstop(front.endpoint());
    let output = worker.args(["run", "orders", "--", "cat"]).env("BACKSTOP_AUTO_REDRIVE", "true").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("set BACKSTOP_JOURNALS too"), "{output:?}");
}

/// ministack enforces no role, so this watches what the function asks of SQS and DynamoDB.
#[tokio::test(flavor = "multi_thread")]
async fn the_function_stays_within_its_role_and_counts_what_it_replays() -> Result<()> {
    let ((front, queue), ministack, folder) = (account(), Ministack::start(), TempDir::new()?);
    front.create_table();
    let error = Some(Failure::new("ValidationError", "no"));
    let context = Context { id: "m-1".into(), source: queue.clone(), error, ..Context::default() };
    for body in [r#"{"kind":"stock"}"#, r#"{"kind":"ledger"}"#] {
        front.sqs().put("orders-dlq", context.attach_to(&Content::new(body), &backstop_sqs::LIMITS).unwrap())?;
    }
    std::fs::write(folder.path().join("rules.toml"), FILTER)?;
    ministack.upload_zip("ops", "empty.zip", &[]).await?;
    let policy = "s3://ops/policy.wasm";
    succeed(backstop(ministack.endpoint()).current_dir(&folder).args(["policy", "publish", "rules.toml", policy]));

    let outcome = Function::start(command(binary("backstop-redrive"), front.endpoint()).envs([
        ("AWS_ENDPOINT_URL_S3", ministack.endpoint()),
        ("BACKSTOP_REDRIVE_QUEUE", &queue),
        ("BACKSTOP_POLICY", policy),
        ("BACKSTOP_JOURNALS", "s3://ops/journals"),
        ("BACKSTOP_STATE_TABLE", "state"),
    ]))
    .invoke("{}", Duration::from_mins(15));
    assert_eq!(front.sqs().bodies(&queue), [r#"{"kind":"ledger"}"#], "{outcome:?}");
    assert!(outcome.json_logs().iter().any(|line| line["Redriven"] == 1 && line["Queue"] == "orders"), "{outcome:?}");
    let granted =
        find_all(r"((?:sqs|dynamodb):\w+)", read("deploy/template.yaml").split_once("  RedriveRole:").unwrap().1);
    let made: BTreeSet<_> = front.actions().into_iter().collect();
    assert!(made.len() >= 6 && made.is_subset(&granted), "{made:?}");
    Ok(())
}
