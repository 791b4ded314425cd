//! Events of every shape get a right reply or a clear error, and the next invocation works.

use std::collections::BTreeSet;

use backstop_sim::QueueSpec;
use backstop_tests::{Front, Function, Mapping, command, example, no_aws};
use serde_json::{Value, json};

use super::function::{TIMEOUT, healthy};

fn still_works(function: &Function) {
    let event = json!({ "Records": [{ "messageId": "m", "body": healthy("a") }] });
    assert!(function.invoke(event.to_string(), TIMEOUT).failed_ids().is_empty());
}

#[test]
fn odd_but_valid_records_reach_the_handler() {
    let function = Function::start(&mut command(example("scripted"), no_aws()));
    let attributes = json!({
        "null-binary": { "dataType": "String", "stringValue": "x", "binaryValue": null, "stringListValues": null },
        "untyped": { "stringValue": "x" },
        "both": { "dataType": "Number", "stringValue": "1", "binaryValue": "not base64!" },
    });
    let records = json!({ "Records": [
        { "messageId": "1", "body": healthy("a"), "messageAttributes": attributes, "new": { "field": 1 } },
        { "messageId": "1", "body": healthy("b"), "messageAttributes": null, "attributes": null, "md5OfBody": null },
    ] });
    for event in [records.to_string(), format!("\u{FEFF}{records}"), r#"{"Records":[]}"#.into()] {
        assert!(function.invoke(event, TIMEOUT).failed_ids().is_empty());
    }
}

#[test]
fn an_event_that_is_not_from_sqs_is_told_so() {
    let function = Function::start(&mut command(example("scripted"), no_aws()));
    let deep = format!(r#"{{"Records":[{{"x":{}}}]}}"#, "[".repeat(100_000));
    let events: [&[u8]; 10] = [
        br#"{"httpMethod":"GET","body":"s3cret"}"#,
        br#"{"Records":[{"eventSource":"aws:s3","s3":{}}]}"#,
        br#"{"Records":[{"EventSource":"aws:sns","Sns":{}}]}"#,
        br#"{"Records":[{"body":"s3cret"}]}"#,
        br#"{"Records":"s3cret"}"#,
        br#""s3cret""#,
        b"null",
        b"",
        b"\xff\xfe",
        deep.as_bytes(),
    ];
    for event in events {
        let error = function.invoke(event.to_vec(), TIMEOUT).error();
        assert!(error["errorMessage"].as_str().unwrap().contains("not from SQS"), "{error}");
        still_works(&function);
    }
    assert!(!function.logs().contains("s3cret"));
}

/// Each record must be handled or parked whole, or else be kept.
#[test]
#[ignore = "needs a folder of captured events in BACKSTOP_EVENTS_DIR"]
fn shared_events() {
    let folder = std::env::var("BACKSTOP_EVENTS_DIR").expect("BACKSTOP_EVENTS_DIR");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "json")).collect();
    assert!(!files.is_empty());
    for path in files {
        let text = std::fs::read_to_string(&path).unwrap();
        let event: Value = serde_json::from_str(text.trim_start_matches('\u{FEFF}')).unwrap();
        let records = event["Records"].as_array().unwrap();
        let front = Front::default();
        let arns: BTreeSet<_> = records.iter().filter_map(|record| record["eventSourceARN"].as_str()).collect();
        let dlqs: Vec<_> = arns
            .iter()
            .map(|arn| front.sqs().create_with_dlq(QueueSpec::new(arn.rsplit(':').next().unwrap()), 5).1)
            .collect();
        arns.iter().for_each(|arn| front.map(Mapping::new(arn)));
        let handled = tempfile::NamedTempFile::new().unwrap();
        let mut scripted = command(example("scripted"), front.endpoint());
        let function = Function::start(scripted.env("BACKSTOP_GUARD", "off").env("SCRIPTED_LOG", handled.path()));

        let outcome = function.invoke(text.clone(), TIMEOUT);
        let unusable = match records.iter().any(|record| record["body"].is_object()) {
            true => Some("a body is a string"),
            false => arns.is_empty().then_some("no eventSourceARN"),
        };
        if let Some(cause) = unusable {
            assert!(outcome.error()["errorMessage"].as_str().unwrap().contains(cause), "{path:?}");
        } else {
            let parked: Vec<_> = dlqs.iter().flat_map(|dlq| front.sqs().bodies(dlq)).collect();
            let handled = std::fs::read_to_string(handled.path()).unwrap();
            for record in records {
                let body = record["body"].as_str().unwrap_or_default();
                let order_id =
                    serde_json::from_str::<Value>(body).ok().and_then(|order| Some(order["id"].as_str()?.to_owned()));
                let done = parked.iter().any(|letter| letter == body)
                    || order_id.is_some_and(|id| handled.lines().any(|line| line == id));
                let kept = outcome.failed_ids().iter().any(|id| record["messageId"] == **id);
                // SQS accepts no empty body, so such a record cannot be parked.
                assert_eq!((done, kept), (!body.is_empty(), body.is_empty()), "{path:?}: {}", outcome.logs);
            }
        }
        still_works(&function);
    }
}
