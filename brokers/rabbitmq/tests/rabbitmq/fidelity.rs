//! A message keeps its bytes, properties and typed headers, and none of them does harm on a copy.

use backstop_tests::RabbitNode;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, DecimalValue, FieldTable};

use crate::rig::{NEW, Rig, on_both_versions, quorum, table, text};
use crate::worker::{Handler, Worker, fail};

fn every_type() -> FieldTable {
    let plain = [
        ("bool", AMQPValue::Boolean(true)),
        ("i8", AMQPValue::ShortShortInt(-8)),
        ("u8", AMQPValue::ShortShortUInt(200)),
        ("i16", AMQPValue::ShortInt(-16)),
        ("u16", AMQPValue::ShortUInt(60_000)),
        ("i32", AMQPValue::LongInt(-32)),
        ("u32", AMQPValue::LongUInt(4_000_000_000)),
        ("i64", AMQPValue::LongLongInt(i64::MIN)),
        ("f32", AMQPValue::Float(0.1)),
        ("f64", AMQPValue::Double(0.1 + 0.2)),
        ("decimal", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1250 })),
        ("time", AMQPValue::Timestamp(1_700_000_000)),
        ("type", text("Zürich")),
        ("text", text("")),
        ("latin1", AMQPValue::LongString(vec![0xE9].into())),
        ("bytes", AMQPValue::ByteArray(vec![0, 255].into())),
        ("void", AMQPValue::Void),
    ];
    let items =
        [AMQPValue::FieldTable(table(&plain)), AMQPValue::FieldTable(table(&[])), AMQPValue::FieldArray(vec![].into())];
    table(&[&plain[..], &[("array", AMQPValue::FieldArray(items.to_vec().into()))]].concat())
}

#[test]
fn everything_survives_a_retry_a_park_an_export_an_import_and_a_redrive() {
    on_both_versions(|rig| {
        let (url, dlq, body) = (rig.url(&rig.name), rig.named(".dlq"), Vec::from_iter(0..=u8::MAX));
        let sent = BasicProperties::default()
            .with_app_id("shop".into())
            .with_content_encoding("gzip".into())
            .with_content_type("application/x-protobuf".into())
            .with_correlation_id("c-1".into())
            .with_delivery_mode(2)
            .with_message_id("m-1".into())
            .with_priority(3)
            .with_reply_to("replies".into())
            .with_timestamp(1_700_000_000)
            .with_type("order".into())
            .with_headers(every_type());
        rig.declare(&rig.name, &[quorum()]);
        rig.publish_with("", &rig.name, &[&body], &sent);
        let worker =
            Worker::start(rig, &url, &Handler::new(|_, attempt| fail(if attempt == 1 { "Flaky" } else { "Poison" })));
        rig.await_depth(&dlq, 1);
        worker.stop();

        rig.json(&["dlq", "export", &url, "dead.jsonl"]);
        rig.drain(&dlq, 1);
        rig.json(&["dlq", "import", &url, "dead.jsonl"]);
        rig.redrive(&url, &[]);
        let back = rig.drain(&rig.name, 1).remove(0);
        let mut headers = back.properties.headers().clone().unwrap().inner().clone();
        headers.retain(|name, _| !name.as_str().starts_with("backstop.") && name.as_str() != "x-delivery-count");
        assert_eq!((back.data, back.properties.with_headers(headers.into())), (body, sent));

        let files = std::fs::read_dir(rig.folder.path().join("journals")).unwrap().map(|entry| entry.unwrap().path());
        let logs = std::fs::read_dir(&rig.folder).unwrap().map(|entry| entry.unwrap().path());
        let written: String = files.chain(logs).filter_map(|path| std::fs::read_to_string(path).ok()).collect();
        assert!(written.contains("amqp://127.0.0.1") && !written.contains(RabbitNode::PASSWORD));
    });
}

#[test]
fn a_copy_is_not_refused_expired_or_routed_again() {
    on_both_versions(|rig| {
        let (url, copied) = (rig.url(&rig.name), rig.named("-copied"));
        rig.declare(&rig.name, &[]);
        rig.declare(&copied, &[]);
        let headers = table(&[("CC", AMQPValue::FieldArray(vec![text(&copied)].into()))]);
        let sent = BasicProperties::default()
            .with_user_id("shop".into())
            .with_expiration("600000".into())
            .with_headers(headers);
        Rig::as_user(rig.node, "shop").publish_with("", &rig.name, &["one"], &sent);
        let _worker =
            Worker::start(rig, &url, &Handler::new(|_, attempt| fail(if attempt == 1 { "Flaky" } else { "Poison" })));
        rig.await_depth(&rig.named(".dlq"), 1);

        rig.json(&["dlq", "export", &url, "dead.jsonl"]);
        let export = std::fs::read_to_string(rig.folder.path().join("dead.jsonl")).unwrap();
        assert!(
            export.contains(r#""user_id":{"type":"String","text":"shop"}"#) && export.contains("600000"),
            "{export}"
        );
        let letter = rig.drain(&rig.named(".dlq"), 1).remove(0).properties;
        assert_eq!((letter.user_id(), letter.expiration()), (&None, &None));
        assert_eq!(rig.bodies(&copied, 1), ["one"]);
    });
}

#[test]
fn a_huge_error_is_cut_to_fit_beside_huge_headers() {
    let rig = Rig::on(&NEW);
    rig.declare(&rig.name, &[]);
    for bytes in [10, 129_000, 130_900] {
        let sent = BasicProperties::default().with_headers(table(&[("padding", text(&"x".repeat(bytes)))]));
        rig.publish_with("", &rig.name, &[bytes.to_string()], &sent);
    }
    let url = rig.url(&rig.name);
    let _worker = Worker::start(&rig, &url, &Handler::new(|_, _| Some(("Poison", "very long ".repeat(5000)))));
    rig.await_depth(&rig.named(".dlq"), 3);
    let explained: u64 =
        rig.causes(&url).iter().filter(|(error_type, _)| error_type == "Poison").map(|cause| cause.1).sum();
    assert_eq!(explained, 2, "the last has no room for any context");
}

#[test]
fn a_body_over_the_brokers_limit_fails_alone() {
    use backstop_driver::{Error, Purpose, Sink};
    use backstop_engine::{Content, Outgoing};

    let rig = Rig::on(&NEW);
    rig.declare(&rig.name, &[]);
    let broker = backstop_rabbitmq::RabbitMq::new(rig.url(&rig.name).parse().unwrap(), Purpose::Send);
    let messages = ["x".repeat(17 << 20), "small".into()].map(|body| Outgoing::from(Content::new(body)));
    let results = crate::rig::RUNTIME.block_on(broker.send(&rig.name, &Vec::from_iter(&messages))).unwrap();
    assert!(matches!(results[..], [Err(Error::Invalid(_)), Ok(())]), "{results:?}");
    assert_eq!(rig.bodies(&rig.name, 1), ["small"]);
}
