//! The suite that every broker passes, on both types of queue and both versions.

use std::sync::Arc;

use backstop_conformance::{Connection, Fixture, Spec, async_trait};
use backstop_driver::Purpose;
use backstop_engine::{Attribute, AttributeValue, Body, Content, Settings};
use backstop_rabbitmq::RabbitMq;
use lapin::types::AMQPValue;

use crate::rig::{NEW, OLD, Rig, quorum};

struct Queue<const IS_NEW: bool, const IS_QUORUM: bool> {
    name: String,
    url: String,
}

#[async_trait]
impl<const IS_NEW: bool, const IS_QUORUM: bool> Fixture for Queue<IS_NEW, IS_QUORUM> {
    async fn create(spec: &Spec) -> Self {
        let name = spec.name.clone();
        let ordered = spec.ordered.then_some(("x-single-active-consumer", AMQPValue::Boolean(true)));
        let arguments: Vec<_> = IS_QUORUM.then(quorum).into_iter().chain(ordered).collect();
        let create = move || {
            let rig = Rig::on(if IS_NEW { &NEW } else { &OLD });
            rig.declare(&name, &arguments);
            Self { url: rig.url(&name), name }
        };
        tokio::task::spawn_blocking(create).await.unwrap()
    }

    async fn connect(&self, purpose: Purpose, _: &Settings) -> Connection {
        Connection { broker: Arc::new(RabbitMq::new(self.url.parse().unwrap(), purpose)), queue: self.name.clone() }
    }

    fn awkward_contents() -> Vec<Content> {
        let labelled = |data_type: &str, value| Attribute { data_type: data_type.into(), value };
        let attributes = [
            ("CC".into(), Attribute::text("elsewhere")),
            ("backstop.envelope".into(), Attribute::text("the producer's own")),
            ("from-sqs".into(), labelled("Number.price", AttributeValue::Text("1.50".into()))),
            ("nothing".into(), labelled("String", AttributeValue::Null)),
            ("x".repeat(300), Attribute::binary([0, 255])),
        ];
        let properties = [("expiration".into(), Attribute::text("1")), ("user_id".into(), Attribute::text("another"))];
        vec![
            Content { attributes: attributes.into(), properties: properties.into(), ..Content::new("awkward") },
            Content { body: Body::NULL, key: Some(vec![0xFF].into()), ..Content::default() },
        ]
    }
}

mod classic_on_4 {
    backstop_conformance::suite!(super::Queue<true, false>);
}

mod quorum_on_4 {
    backstop_conformance::suite!(super::Queue<true, true>);
}

mod classic_on_3 {
    backstop_conformance::suite!(super::Queue<false, false>);
}

mod quorum_on_3 {
    backstop_conformance::suite!(super::Queue<false, true>);
}
