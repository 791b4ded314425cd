//! What becomes of the messages of handlers that know nothing of Backstop.

use backstop_engine::{Attribute, Class, Outgoing};
use backstop_sim::{Fault, Op};
use backstop_tests::sqs_event;
use serde_json::json;

use super::*;

#[test]
fn poison_is_parked_with_its_stack_and_a_timeout_backs_off() {
    for (language, module) in
        [(Language::Python, "plain"), (Language::Node, "plain"), (Language::Python, "batch"), (Language::Node, "batch")]
    {
        let scene = Scene::standard();
        let function = Function::start(scene.scripted(language, module).env("BACKSTOP_MODE", "record"));
        let ids =
            scene.send([fine("a").to_string(), invalid("b").to_string(), slow("c").to_string(), r#"{"id":"#.into()]);

        assert_eq!(scene.deliver(&function).failed_ids(), [&*ids[2]]);
        assert_eq!(scene.calls(), ["a", "b", "c"]);
        let parked = scene.dead_letters();
        assert_eq!(parked.iter().map(|letter| &letter.id).collect::<Vec<_>>(), [&ids[1], &ids[3]]);
        let error = parked[0].error.as_ref().unwrap();
        assert_eq!((&*error.error_type, &*error.message), ("ValidationError", "quantity must be positive"));
        assert!(error.stack.contains("/work."), "{error:?}");
        assert_eq!((parked[0].class, parked[0].attempts), (Class::Permanent, 1));
        assert!(scene.front.sqs().ready_in(&scene.queue).unwrap() < Duration::from_secs(5));
    }
}

#[test]
fn nothing_is_lost_to_a_refused_park_or_a_mapping_without_partial_failures() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        scene.front.sqs().fail(Op::Send, Fault::denied());
        let ids = scene.send([fine("a"), invalid("b"), slow("c")]);
        assert_eq!(scene.deliver(&Function::start(&mut scene.scripted(language, "plain"))).failed_ids(), ids[1..]);

        let scene = Scene::standard();
        scene.front.map(Mapping { reports_failures: false, ..Mapping::new(&scene.queue) });
        scene.send([fine("a"), slow("c")]);
        let outcome = scene.deliver(&Function::start(&mut scene.scripted(language, "plain")));
        assert_eq!(outcome.error()["errorType"], "Backstop.ReportBatchItemFailuresMissing");
        assert_eq!(scene.front.sqs().bodies(&scene.queue), [slow("c").to_string()]);
    }
}

#[test]
fn a_fifo_failure_holds_only_its_own_group() {
    for (language, module, mode) in [
        (Language::Python, "plain", "record"),
        (Language::Node, "plain", "record"),
        (Language::Python, "batch", "batch"),
    ] {
        let scene = Scene::new("orders.fifo", 10);
        let put = |body: Value| {
            let id = body["id"].as_str().unwrap();
            let content = Content { group: Some(id[..1].into()), ..Content::new(body.to_string()) };
            scene
                .front
                .sqs()
                .put(&scene.queue, Outgoing { deduplication_id: Some(id.into()), ..content.into() })
                .unwrap()
        };
        let ids = [fine("z1"), slow("a1"), fine("b1"), fine("a2"), fine("b2")].map(put);
        let outcome = scene.deliver(&Function::start(scene.scripted(language, module).env("BACKSTOP_MODE", mode)));
        assert_eq!(outcome.failed_ids(), [&*ids[1], &*ids[3]]);
        assert_eq!(scene.calls(), ["z1", "a1", "b1", "b2"]);
    }
}

#[test]
fn an_outage_opens_the_breaker_and_parks_nothing() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let function = Function::start(&mut scene.scripted(language, "plain"));
        scene.send((0..50).map(|number| slow(&number.to_string())));
        let batch = scene.front.sqs().take(&scene.queue, 50);
        let outcome = function.deliver(scene.front.sqs(), &scene.queue, &batch, TIMEOUT);
        assert_eq!(
            (outcome.error()["errorType"].as_str(), scene.front.control_plane_requests()),
            (Some("TimeoutError"), 0)
        );
        // The whole batch, the breaker's twenty samples, and one probe.
        assert_eq!((scene.calls().len(), scene.dead_letters().len()), (22, 0));
    }
}

#[test]
fn a_handler_sees_each_record_as_lambda_gave_it_and_a_copy_as_it_was_first_sent() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::new("orders", 1);
        let (sqs, function) =
            (scene.front.sqs(), Function::start(scene.unruly_by_record(language).env("BACKSTOP_MAX_DELAY", "1ms")));
        let mut content = Content::new(r#"{"throw":"TimeoutError","note":"é\n"}"#);
        content.attributes = (0..10).map(|number| (format!("a{number}"), Attribute::binary([number]))).collect();
        let first_id = sqs.put(&scene.queue, content).unwrap();
        scene.send(["{}"]);
        let event_now = || {
            let mut event = sqs_event(&scene.queue, &sqs.take(&scene.queue, 10));
            event["later"] = json!({ "field": [1] });
            event["Records"][0]["novel"] = true.into();
            event
        };

        let event = event_now();
        let batch = event["Records"].as_array().unwrap().clone();
        let outcome = function.invoke(format!("{event:#}"), TIMEOUT);
        let seen: Vec<_> = lines_with(&outcome, "seen").into_iter().map(|line| line["seen"].clone()).collect();
        let alone = |record: &Value| json!({ "Records": [record], "later": event["later"] });
        assert_eq!(seen, batch.iter().map(alone).collect::<Vec<_>>());
        for record in &batch {
            sqs.remove(&scene.queue, record["receiptHandle"].as_str().unwrap()).unwrap();
        }

        scene.skip_to_next_delivery();
        let copy = event_now();
        assert_ne!(copy["Records"][0]["messageId"], first_id);
        let outcome = function.invoke(copy.to_string(), TIMEOUT);
        let record = &lines_with(&outcome, "seen")[0]["seen"]["Records"][0];
        let values = |record: &Value| {
            let attributes = record["messageAttributes"].as_object().unwrap().iter();
            attributes.map(|(name, value)| (name.clone(), value["binaryValue"].clone())).collect::<Vec<_>>()
        };
        assert_eq!(values(record), values(&batch[0]));
        for field in ["messageId", "body", "novel"] {
            assert_eq!(record[field], batch[0][field]);
        }
    }
}

#[test]
fn a_handlers_own_list_of_failures_is_obeyed_even_when_it_is_malformed() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let listing = |id: &str| json!({ "return": { "batchItemFailures": [{ "itemIdentifier": id }] } });
        let ids = scene.send([json!({ "return": { "statusCode": 200 } }), listing("unknown")]);
        let outcome = scene.deliver(&Function::start(&mut scene.unruly_by_record(language)));
        assert_eq!(outcome.failed_ids(), [&*ids[1]]);
        assert_eq!(blamed(&outcome), [(ids[1].clone(), "UnreadableBatchResponse".into())]);
    }
}

#[test]
fn in_batch_mode_the_examples_give_each_failure_its_error() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let root = repository().join("examples").join(language.folder());
        let function = Function::start(scene.wrapped(language, &root, "batch.handler").env("BACKSTOP_MODE", "batch"));
        let order =
            |warehouse: &str, quantity: i32| json!({ "warehouse": warehouse, "lines": [{ "quantity": quantity }] });
        let ids = scene.send([order("south", 1), order("south", 0), order("north", 1)]);

        let outcome = scene.deliver(&function);
        assert_eq!(outcome.failed_ids(), [&*ids[2]]);
        let classes: Vec<_> = lines_with(&outcome, "class").iter().map(|line| line["class"].clone()).collect();
        assert_eq!(classes, ["permanent", "transient"]);
        assert!(scene.dead_letters()[0].error.as_ref().unwrap().stack.contains("ship"));
    }
}

#[test]
fn in_batch_mode_a_failure_of_the_whole_batch_is_traced_to_its_record() {
    // A crash is blamed only when it repeats in a process that has run nothing else.
    for (language, culprit, expected) in [
        (Language::Python, json!({ "throw": "TimeoutError" }), &[3, 1, 1, 1][..]),
        (Language::Node, json!({ "exit": 1 }), &[3, 1, 1, 1, 1]),
    ] {
        let scene = Scene::standard();
        let function = Function::start(scene.unruly(language).env("BACKSTOP_MODE", "batch"));
        let ids = scene.send([json!({}), culprit, json!({})]);
        let outcome = scene.deliver(&function);
        assert_eq!(outcome.failed_ids(), [&*ids[1]]);
        let sizes =
            lines_with(&outcome, "seen").into_iter().map(|line| line["seen"]["Records"].as_array().unwrap().len());
        assert_eq!(sizes.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn an_error_at_the_end_of_a_stream_is_a_failure() {
    let scene = Scene::standard();
    let ids = scene.send([json!({}), json!({ "throw": "TimeoutError" })]);
    let outcome = scene.deliver(&Function::start(&mut scene.wrapped(Language::Node, &fixtures(), "unruly.streaming")));
    assert_eq!(blamed(&outcome), [(ids[1].clone(), "TimeoutError".into())]);
}
