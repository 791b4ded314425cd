//! The main job: unchanged handlers, under AWS's own clients, behind the wrapper with its default settings.

use std::fs;

use backstop_engine::{Content, Reason};
use backstop_tests::{Function, Language, binary, peers, repository};
use serde_json::Value;

use super::Scene;

/// The example handlers fail on these orders for good, and on those for the north warehouse three times.
fn is_poison(order: &str) -> bool {
    let Ok(order) = serde_json::from_str::<Value>(order) else { return true };
    order["lines"].as_array().unwrap().iter().any(|line| line["quantity"].as_i64().unwrap() < 1)
}

/// `invalid` and `unparsable` are how the types of the handler's two errors end.
fn ships_the_good_orders_and_parks_the_rest(language: Language, invalid: &str, unparsable: &str) {
    let (scene, peers) = (Scene::new(), peers());
    let (root, handler) = language.example(&peers);
    let mut wrapped = language.command(&peers, &root, handler, Some(&binary("backstop-wrap")), scene.front.endpoint());
    let (function, sqs) = (Function::start(&mut wrapped), scene.front.sqs());

    let orders = fs::read_to_string(repository().join("examples/orders.jsonl")).unwrap();
    orders.lines().for_each(|order| drop(sqs.put(&scene.queue, Content::new(order)).unwrap()));
    let mut shipped = Vec::new();
    while let Some(wait) = sqs.ready_in(&scene.queue) {
        sqs.skip(wait);
        let batch = sqs.take(&scene.queue, 10);
        function.deliver(sqs, &scene.queue, &batch, super::TIMEOUT);
        let kept: Vec<_> = [&scene.queue, &scene.dlq].into_iter().flat_map(|queue| sqs.peek(queue)).collect();
        let is_gone = |body: &backstop_engine::Body| kept.iter().all(|stored| stored.delivery.content.body != *body);
        shipped.extend(batch.into_iter().filter(|delivery| is_gone(&delivery.content.body)));
    }

    let (poison, good): (Vec<_>, Vec<_>) = orders.lines().partition(|order| is_poison(order));
    assert_eq!((shipped.len(), poison.len()), (good.len(), 4), "{}", function.logs());
    for order in shipped {
        let succeeds_at = if order.content.body.contains("north") { 4 } else { 1 };
        assert!(order.receive_count >= succeeds_at && !is_poison(&order.content.body), "deleted undone: {order:?}");
    }

    let dead_letters = scene.dead_letters();
    assert_eq!(dead_letters.len(), poison.len());
    for (body, context) in dead_letters {
        let failure = context.error.as_ref().unwrap();
        assert_eq!(context.reason, Some(Reason::Permanent), "{context:#?}");
        if serde_json::from_str::<Value>(&body).is_ok() {
            assert!(failure.error_type.ends_with(invalid), "{context:#?}");
            assert_eq!(failure.message, "quantity must be at least 1");
        } else {
            assert!(failure.error_type.ends_with(unparsable), "{context:#?}");
        }
    }
}

#[test]
fn python() {
    ships_the_good_orders_and_parks_the_rest(Language::Python, "ValidationError", "JSONDecodeError");
}

#[test]
fn node() {
    ships_the_good_orders_and_parks_the_rest(Language::Node, "ValidationError", "SyntaxError");
}

#[test]
fn java() {
    ships_the_good_orders_and_parks_the_rest(Language::Java, "ValidationException", "JsonSyntaxException");
}

#[test]
fn go() {
    ships_the_good_orders_and_parks_the_rest(Language::Go, "ValidationError", "SyntaxError");
}
