//! The role allows every call that a function makes, and no other.

use backstop_engine::Content;
use backstop_tests::Function;
use serde_json::json;

use super::*;

const ACTION: &str = r"\b((?:sqs|lambda|s3|dynamodb|kms|sts|cloudwatch):[A-Z]\w+)";
const FUNCTION_CRATES: [&str; 4] = ["aws/src", "brokers/sqs/src", "host/src", "lambda/src"];
/// In the same crates, but only the command reaches them.
const COMMAND_ONLY: [&str; 3] = ["s3:PutObject", "sqs:ListDeadLetterSourceQueues", "sts:GetCallerIdentity"];
/// SQS makes these on the function's behalf.
const INDIRECT: [&str; 2] = ["kms:Decrypt", "kms:GenerateDataKey"];
/// Named in the templates, but not granted to the function.
const NOT_GRANTS: [&str; 3] = ["lambda:FunctionArn", "lambda:InvokeFunction", "sts:AssumeRole"];

fn actions(text: &str, except: &[&str]) -> BTreeSet<String> {
    find_all(ACTION, text).into_iter().filter(|action| !except.contains(&action.as_str())).collect()
}

#[test]
fn the_templates_and_the_docs_name_exactly_the_calls_in_the_code() {
    let code: String = FUNCTION_CRATES.map(read).concat();
    let mut needed = actions(&code, &COMMAND_ONLY);
    needed.extend(INDIRECT.map(Into::into));

    assert_eq!(actions(read("deploy/template.yaml").split_once("  RedriveRole:").unwrap().0, &NOT_GRANTS), needed);
    assert_eq!(actions(&read("deploy/terraform/permissions.tf"), &NOT_GRANTS), needed);
    let page = read("docs/deploy/permissions.md");
    let (function, command) = page.split_once("## The command").unwrap();
    let (function, redrive) = function.split_once("## The redrive function").unwrap();
    assert_eq!(actions(function, &NOT_GRANTS), needed);
    let redrive = actions(redrive, &[]);
    assert_eq!(actions(read("deploy/template.yaml").split_once("  RedriveRole:").unwrap().1, &NOT_GRANTS), redrive);
    assert_eq!(actions(&read("deploy/terraform/redrive.tf"), &NOT_GRANTS), redrive);
    let unlisted =
        &actions(&["cli/src", "dlq/src", "queue/src"].map(read).concat(), &["s3:TestEvent"]) - &actions(command, &[]);
    assert!(unlisted.is_subset(&needed), "{unlisted:?}");
}

/// The test above finds calls by the names that their errors give them. This one watches the wire.
#[test]
fn a_function_that_retries_copies_parks_and_deletes_stays_within_the_default_role() {
    let template = read("deploy/template.yaml");
    let always_granted = actions(template.split_once("- Sid: Consume").unwrap().1.split("- !If").next().unwrap(), &[]);
    let front = Front::default();
    let (sqs, function) = (front.sqs(), Function::start(&mut command(example("scripted"), front.endpoint())));
    for (name, max_receives, reports_failures) in [("retrying", 5, false), ("copying", 1, true)] {
        let (queue, _) = sqs.create_with_dlq(name, max_receives);
        front.map(Mapping { reports_failures, ..Mapping::new(&queue) });
        for error_type in ["TimeoutError", "ValidationError"] {
            sqs.put(&queue, Content::new(json!({ "id": "o", "fail": { "type": error_type } }).to_string())).unwrap();
        }
        function.deliver(sqs, &queue, &sqs.take(&queue, 10), Duration::from_secs(60));
    }
    let made: BTreeSet<_> = front.actions().into_iter().collect();
    assert!(made.len() >= 5 && made.is_subset(&always_granted), "{made:?}");
}
