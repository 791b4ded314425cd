//! The default mode, and what it does where AWS cannot help.

use backstop_driver::Clock;
use backstop_engine::Class;
use backstop_tests::{NoRoute, Reply, sqs_event};

use super::*;

#[test]
fn a_healthy_batch_reaches_the_handler_in_one_call_unchanged() {
    for (language, queue) in [(Language::Python, "orders"), (Language::Node, "orders.fifo")] {
        let scene = Scene::new(queue, 5);
        for (place, body) in [json!({}), json!({}), json!({ "return": { "statusCode": 200 } })].iter().enumerate() {
            let content = Content { group: Some("g".into()), ..Content::new(body.to_string()) };
            let deduplication_id = queue.ends_with(".fifo").then(|| place.to_string());
            scene
                .front
                .sqs()
                .put(&scene.queue, backstop_engine::Outgoing { deduplication_id, ..content.into() })
                .unwrap();
        }
        let event = sqs_event(&scene.queue, &scene.front.sqs().take(&scene.queue, 10));
        let outcome = Function::start(&mut scene.unruly(language)).invoke(event.to_string(), TIMEOUT);

        let [call] = &lines_with(&outcome, "seen")[..] else { panic!("{}", outcome.logs) };
        assert_eq!((&call["seen"], call["request"].as_str()), (&event, Some("10000000-0000-4000-8000-000000000000")));
        assert_eq!((outcome.response(), scene.front.actions()), (json!({ "statusCode": 200 }), vec![]));
    }
}

#[test]
fn a_handler_is_told_when_it_will_be_stopped() {
    let scene = Scene::standard();
    let function = Function::start(&mut scene.wrapped(Language::Python, &fixtures(), "unruly.deadline"));
    scene.send(["{}"]);
    let deadline = (Clock::default().now() + TIMEOUT).as_millis();
    let event = sqs_event(&scene.queue, &scene.front.sqs().take(&scene.queue, 10)).to_string();
    let outcome =
        function.invoke_with_headers(event, TIMEOUT, &[("lambda-runtime-deadline-ms", &deadline.to_string())]);
    let kept_back = deadline - outcome.response().as_u64().unwrap();
    assert!((50..=300).contains(&kept_back), "{kept_back} ms");
}

#[test]
fn poison_in_a_looping_handler_is_parked_by_its_second_call() {
    for language in [Language::Python, Language::Node] {
        let scene = Scene::standard();
        let ids = scene.send([fine("a"), invalid("b"), slow("c"), fine("d")]);
        let outcome = scene.deliver(&Function::start(&mut scene.scripted(language, "plain")));
        assert_eq!((outcome.failed_ids(), scene.calls().concat()), (vec![ids[2].clone()], "ababcd".into()));
        let [letter] = &scene.dead_letters()[..] else { panic!("{}", outcome.logs) };
        assert_eq!(
            (letter.class, &*letter.error.as_ref().unwrap().message),
            (Class::Permanent, "quantity must be positive")
        );
    }
}

#[test]
fn with_no_route_to_aws_the_reply_is_the_handlers_own() {
    for no_route in [NoRoute::refused(), NoRoute::dropped()] {
        for module in ["plain", "batch"] {
            let scene = Scene::standard();
            scene.send([fine("a"), invalid("b")]);
            let event = sqs_event(&scene.queue, &scene.front.sqs().take(&scene.queue, 10)).to_string();
            let [bare, wrapped] = [None, Some(binary("backstop-wrap"))].map(|wrapper| {
                let (root, handler) = (peers().join("python"), format!("{module}.handler"));
                let mut command =
                    Language::Python.command(&peers(), &root, &handler, wrapper.as_deref(), no_route.endpoint());
                let reply = Function::start(command.env("SCRIPTED_LOG", scene.calls_file()))
                    .invoke(event.clone(), TIMEOUT)
                    .reply;
                match reply {
                    // The stack of a hooked handler has the hook's frames too.
                    Reply::Error(body) => serde_json::from_slice::<Value>(&body).unwrap()["errorMessage"].clone(),
                    Reply::Response(body) => serde_json::from_slice(&body).unwrap(),
                    other => panic!("{other:?}"),
                }
            });
            assert_eq!((wrapped, scene.calls().concat()), (bare, "abab".into()), "{module}");
        }
    }
}

#[test]
fn with_a_route_to_sqs_only_nothing_is_lost_or_repeated() {
    let no_route = NoRoute::dropped();
    for vouched in ["true", "false"] {
        let scene = Scene::standard();
        let mut command = scene.scripted(Language::Python, "plain");
        command.envs(scene.front.sqs_only(&no_route)).env("BACKSTOP_PARTIAL_FAILURES", vouched);
        scene.send([fine("a"), invalid("b"), slow("c")]);
        let outcome = scene.deliver(&Function::start(&mut command));
        assert_eq!(matches!(outcome.reply, Reply::Response(_)), vouched == "true", "{outcome:?}");
        assert_eq!(
            (scene.front.sqs().bodies(&scene.queue), scene.dead_letters().len()),
            (vec![slow("c").to_string()], 1)
        );
    }
}

#[test]
fn where_hides_are_refused_the_breaker_holds_nothing_back() {
    let scene = Scene::standard();
    scene.front.deny("sqs:ChangeMessageVisibility");
    let function = Function::start(&mut scene.scripted(Language::Python, "plain"));
    for round in 0..3 {
        scene.send((0..10).map(|number| slow(&format!("{round}-{number}"))));
        scene.deliver(&function);
    }
    scene.send([slow("x"), fine("y"), slow("z")]);
    scene.deliver(&function);
    assert!(scene.calls().ends_with(&["x", "y", "z"].map(String::from)), "{:?}", scene.calls());
}
