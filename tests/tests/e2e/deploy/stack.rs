//! The SAM template, deployed in ministack.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use backstop_driver::Sink;
use backstop_engine::{Content, Outgoing};
use backstop_sqs::Sqs;
use backstop_tests::{Ministack, backstop, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const RULES: &str = r#"
[[rule]]
name = "ledger"
error-type = "LedgerClosed"
class = "permanent"
"#;

pub(super) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub(super) fn deploy(ministack: &Ministack, name: &str, parameters: &[&str]) -> Value {
    let mut python = command(peers().join("venv/bin/python"), ministack.endpoint());
    python.current_dir(repository()).args(["tests/fixtures/deploy_stack.py", "deploy/template.yaml", name]);
    serde_json::from_str(&succeed(python.args(parameters))).unwrap()
}

/// Puts a zip under both of the template's keys, in the bucket `code`.
///
/// ministack's managed runtimes have no Runtime API, so its `bootstrap` starts what Lambda would start.
async fn upload_code(ministack: &Ministack, folder: &Path) -> Result<()> {
    let words = Language::Python.runtime(&peers(), "plain.handler");
    let runtime: Vec<_> = words.iter().map(|word| format!("'{}'", word.display())).collect();
    let script = format!(
        "#!/bin/sh\nexport BACKSTOP_POLICY_REFRESH=1ms PYTHONPATH='{}'\nexec '{}' {}\n",
        peers().join("python").display(),
        binary("backstop-wrap").display(),
        runtime.join(" "),
    );
    std::fs::write(folder.join("bootstrap"), script)?;
    std::fs::set_permissions(folder.join("bootstrap"), std::fs::Permissions::from_mode(0o755))?;
    let zip = [("bootstrap", &*folder.join("bootstrap"))];
    for key in ["function.zip", "backstop-layer-x86_64.zip"] {
        ministack.upload_zip("code", key, &zip).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_python_handler_is_deployed_parks_poison_follows_a_new_policy_and_is_redriven() -> Result<()> {
    let (ministack, folder) = (Ministack::start(), TempDir::new()?);
    upload_code(&ministack, folder.path()).await?;
    let stack = deploy(&ministack, "orders", &["CodeBucket=code", "Runtime=provided.al2023"]);
    let output = |name: &str| stack["outputs"][name].as_str().unwrap();
    let run = |arguments: &[&str]| succeed(backstop(ministack.endpoint()).current_dir(&folder).args(arguments));
    let sqs = Sqs::new(ministack.aws());
    let depths = async || {
        let depth = async |name| sqs.describe(output(name)).await.unwrap().depth.total();
        (depth("QueueArn").await, depth("DeadLetterQueueArn").await)
    };
    let bug = folder.path().join("bug");
    let send = async |error_type: &str| {
        let failing = json!({ "id": "bad", "fail": { "type": error_type, "message": "no" }, "while": bug });
        let bodies = [json!({ "id": "good" }), failing].map(|body| Outgoing::from(Content::new(body.to_string())));
        sqs.send(output("QueueArn"), &bodies.each_ref()).await.unwrap();
    };

    // Until a policy is published, the stock one decides.
    run(&["doctor", "orders"]);
    std::fs::write(&bug, "")?;
    send("ValidationError").await;
    eventually("the poison is parked", async || depths().await == (0, 1)).await;

    std::fs::write(folder.path().join("rules.toml"), RULES)?;
    run(&["policy", "publish", "rules.toml", output("PolicyUrl")]);
    // The promise is 30 seconds, however idle the function is.
    tokio::time::sleep(std::time::Duration::from_secs(31)).await;
    send("LedgerClosed").await;
    eventually("the new rule parks its message", async || depths().await == (0, 2)).await;
    run(&["dlq", "export", "orders", "letters.jsonl"]);
    let letters = std::fs::read_to_string(folder.path().join("letters.jsonl"))?;
    assert!(letters.contains(r#""rule":"ledger""#) && letters.contains(r#"work.py\", line"#), "{letters}");

    std::fs::remove_file(&bug)?;
    run(&["dlq", "redrive", "orders", "--yes"]);
    eventually("the dead letters are handled", async || depths().await == (0, 0)).await;
    run(&["doctor", "orders"]);
    Ok(())
}

#[tokio::test]
async fn every_option_deploys_and_a_stack_attaches_to_what_exists() -> Result<()> {
    let (ministack, folder) = (Ministack::start(), TempDir::new()?);
    upload_code(&ministack, folder.path()).await?;
    let has = |stack: &Value, resource: &str| stack["resources"].as_array().unwrap().contains(&resource.into());
    let statement = |stack: &Value, id: &str| {
        stack["statements"].as_array().unwrap().iter().find(|statement| statement["Sid"] == id).cloned()
    };

    let plain = deploy(&ministack, "plain", &["CodeBucket=code"]);
    let extra_layers = format!("ExtraLayers={}", plain["outputs"]["LayerArn"].as_str().unwrap());
    let options = "CodeBucket=code Fifo=true Order=park-key PauseAfter=10m NextWrapper=/opt/other \
                   SubnetIds=subnet-0a,subnet-0b SecurityGroupIds=sg-0a MaximumConcurrency=5";
    let full = deploy(&ministack, "full", &Vec::from_iter(options.split(' ').chain([&*extra_layers])));
    assert!(
        ["Layer", "Table", "ResumeSchedule", "StalledAlarm", "Dashboard"].iter().all(|id| has(&full, id)),
        "{full}"
    );
    assert!(statement(&full, "State").is_some() && statement(&full, "Pause").is_some());
    let function = aws_sdk_lambda::Client::new(&ministack.config()).get_function_configuration().function_name("full");
    let function = function.send().await?;
    let variables = function.environment().and_then(|environment| environment.variables()).unwrap();
    assert_eq!((&*variables["AWS_LAMBDA_EXEC_WRAPPER"], function.layers().len()), ("/opt/bin/backstop-wrap", 2));
    assert_eq!((&*variables["BACKSTOP_MODE"], &*variables["BACKSTOP_PARTIAL_FAILURES"]), ("auto", "true"));
    let queue = Sqs::new(ministack.aws()).describe("full.fifo").await?;
    assert_eq!(queue.max_receives, Some(30));

    let old = ministack.create_queues("old", 5, 60).await?;
    let parameters = [
        format!("ExistingQueueArn={}", old.arn),
        format!("ExistingDeadLetterQueueArn={}", old.dlq_arn),
        format!("ExistingRoleName={}", full["outputs"]["RoleName"].as_str().unwrap()),
        "ExistingFunctionName=full".into(),
    ];
    let attached = deploy(&ministack, "attached", &parameters.each_ref().map(String::as_str));
    assert!(has(&attached, "Mapping") && !["Queue", "DeadLetterQueue", "Function"].iter().any(|id| has(&attached, id)));
    assert_eq!(statement(&attached, "Park").unwrap()["Resource"], old.dlq_arn);
    assert_eq!(statement(&attached, "Pause"), None);
    Ok(())
}
