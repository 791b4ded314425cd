//! What the wrapper leaves as it is.

use backstop_tests::{Reply, command, no_aws, sqs_event};

use super::*;

/// The same function without the wrapper, and then with it.
fn bare_and_wrapped(scene: &Scene, language: Language, handler: &str) -> [Function; 2] {
    let mut bare = language.command(&peers(), &fixtures(), handler, None, no_aws());
    bare.env("BROKEN_FLAG", scene.broken_flag());
    [bare, scene.wrapped(language, &fixtures(), handler)].map(|mut command| Function::start(&mut command))
}

fn assert_same([bare, wrapped]: [Outcome; 2]) {
    assert_eq!(bare.reply, wrapped.reply);
    let headers = |outcome: Outcome| {
        let mut headers = outcome.headers;
        for name in ["host", "connection", "transfer-encoding"] {
            headers.remove(name);
        }
        headers
    };
    assert_eq!(headers(bare), headers(wrapped));
}

#[test]
fn other_events_and_their_replies_are_untouched() {
    let scene = Scene::standard();
    for (language, handler) in
        [(Language::Python, "unruly.handler"), (Language::Node, "unruly.handler"), (Language::Node, "unruly.streaming")]
    {
        let functions = bare_and_wrapped(&scene, language, handler);
        for event in [
            r#"{"return":{"batchItemFailures":"mine"}}"#,
            r#"{"throw":"Refused"}"#,
            r#"{"Records":[]}"#,
            r#"{"Records":[{"eventSource":"aws:s3","messageId":"m","body":"{\"return\":1}"}]}"#,
            r#"{"exit":7}"#,
        ] {
            // An exit in the middle of a stream has no one outcome.
            if !(handler.ends_with("streaming") && event.contains("exit")) {
                assert_same(functions.each_ref().map(|function| function.invoke(event, TIMEOUT)));
            }
        }
    }
    assert_eq!(scene.front.actions(), [""; 0]);
}

#[test]
fn an_init_error_is_untouched() {
    let scene = Scene::standard();
    std::fs::write(scene.broken_flag(), "").unwrap();
    for language in Language::PYTHON_AND_NODE {
        let outcomes =
            bare_and_wrapped(&scene, language, "unruly.handler").map(|function| function.invoke("{}", TIMEOUT));
        assert!(matches!(outcomes[1].reply, Reply::InitError(_)));
        assert_same(outcomes);
    }
}

#[test]
fn every_record_gets_the_invocations_headers_through_a_chain_of_wrappers() {
    for language in Language::PYTHON_AND_NODE {
        let scene = Scene::standard();
        let function = Function::start(
            scene.unruly_by_record(language).env("BACKSTOP_NEXT_WRAPPER", fixtures().join("other-wrapper")),
        );
        scene.send(["{}", "{}"]);
        let event = sqs_event(&scene.queue, &scene.front.sqs().take(&scene.queue, 10)).to_string();
        let headers = [
            ("lambda-runtime-trace-id", "Root=1-a-b"),
            ("lambda-runtime-aws-tenant-id", "blue"),
            ("lambda-runtime-invocation-id", "try-2"),
        ];
        let outcome = function.invoke_with_headers(event, TIMEOUT, &headers);
        assert_eq!(outcome.headers["lambda-runtime-invocation-id"], "try-2");
        let seen = lines_with(&outcome, "seen");
        assert_eq!((seen.len(), seen[0]["request"].as_str()), (2, Some("10000000-0000-4000-8000-000000000000")));
        assert_ne!(seen[0]["request"], seen[1]["request"]);
        assert_eq!([&seen[1]["trace"], &seen[1]["tenant"], &seen[1]["chained"]], ["Root=1-a-b", "blue", "yes"]);
        assert_eq!(scene.front.actions(), [""; 0]);
    }
}

#[test]
fn what_stops_the_wrapper_from_starting_is_reported_as_an_init_error() {
    for (name, value, cure) in [
        ("BACKSTOP_MODE", "all", "use auto, record, batch or observe"),
        ("BACKSTOP_MAX_DELAY", "soon", "BACKSTOP_MAX_DELAY"),
        ("BACKSTOP_NEXT_WRAPPER", "/absent/wrapper", "cannot start /absent/wrapper"),
        ("AWS_LAMBDA_MAX_CONCURRENCY", "8", "Managed Instances"),
    ] {
        let function = Function::start(command(binary("backstop-wrap"), no_aws()).arg("true").env(name, value));
        let outcome = function.invoke("{}", TIMEOUT);
        assert!(matches!(outcome.reply, Reply::InitError(_)), "{outcome:?}");
        assert!(outcome.error()["errorMessage"].as_str().unwrap().contains(cure), "{outcome:?}");
    }
}
