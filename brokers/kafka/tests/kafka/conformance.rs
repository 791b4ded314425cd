//! The suite that every broker passes.

use std::sync::Arc;

use backstop_conformance::{Connection, Fixture, Spec, async_trait};
use backstop_driver::Purpose;
use backstop_engine::{Attribute, AttributeValue, Attributes, Body, Content, Settings};
use backstop_kafka::Kafka;

use crate::cluster::Cluster;
use crate::workers::Group;

struct OnKafka(Group<'static>);

#[async_trait]
impl Fixture for OnKafka {
    async fn create(_: &Spec) -> Self {
        Self(Group::new(Cluster::shared(), 2))
    }

    async fn connect(&self, _: Purpose, settings: &Settings) -> Connection {
        let kafka = Kafka::open(self.0.url().parse().unwrap(), settings.order).await.unwrap();
        Connection { queue: kafka.id().into(), broker: Arc::new(kafka) }
    }

    async fn bystander(&self) -> Option<Self> {
        Some(Self(Group::of(self.0.cluster, &self.0.topics.source, "bystander")))
    }

    fn awkward_contents() -> Vec<Content> {
        let mut attributes = Attributes::new();
        attributes.push("z".into(), Attribute::text("first"));
        attributes.push("z".into(), Attribute { data_type: "Binary".into(), value: AttributeValue::Null });
        attributes.push(String::new(), Attribute::text(""));
        attributes.push("the byte FF is \u{10FEFF}".into(), Attribute::binary([0xFF, 0]));
        vec![
            Content { body: Body::NULL, key: Some("tombstone".into()), ..Content::default() },
            Content { body: Body::NULL, ..Content::default() },
            Content { key: Some("".into()), ..Content::new("an empty key") },
            Content { key: Some(vec![0, 0xFF].into()), ..Content::new("a binary key") },
            Content { attributes, ..Content::new("headers") },
        ]
    }
}

backstop_conformance::suite!(OnKafka);
