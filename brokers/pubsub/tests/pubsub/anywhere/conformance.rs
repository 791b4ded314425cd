//! The suite that every broker must pass, with a dead-letter policy and without.

use std::sync::Arc;

use backstop_conformance::{Connection, Fixture, Spec, async_trait};
use backstop_driver::Purpose;
use backstop_engine::{Attribute, Content, Settings};
use serde_json::json;

use crate::rig::Rig;

struct Subscription<const HAS_POLICY: bool> {
    rig: Arc<Rig>,
    name: &'static str,
}

#[async_trait]
impl<const HAS_POLICY: bool> Fixture for Subscription<HAS_POLICY> {
    async fn create(spec: &Spec) -> Self {
        let rig = Rig::anywhere().await;
        let mut settings = if HAS_POLICY { rig.forwarding(spec.max_receives).await } else { json!({}) };
        settings["enableMessageOrdering"] = spec.ordered.into();
        rig.subscribe("orders", settings).await;
        Self { rig: rig.into(), name: "orders" }
    }

    async fn connect(&self, purpose: Purpose, _: &Settings) -> Connection {
        let (broker, queue) = (self.rig.connect(), self.rig.id(self.name));
        if purpose == Purpose::Consume {
            broker.prepare(&queue).await.unwrap();
        }
        Connection { broker, queue }
    }

    async fn bystander(&self) -> Option<Self> {
        self.rig.subscribe("billing", json!({})).await;
        Some(Self { rig: self.rig.clone(), name: "billing" })
    }

    fn awkward_contents() -> Vec<Content> {
        // The suite adds the hundredth.
        let many = (0..99).map(|number| (format!("attribute {number}"), Attribute::text("é"))).collect();
        let longest = [("n".repeat(256), Attribute::text("é".repeat(512))), ("empty".into(), Attribute::text(""))];
        vec![
            Content { attributes: many, ..Content::new("x") },
            Content { attributes: longest.into(), ..Content::new("x") },
        ]
    }
}

mod counted {
    backstop_conformance::suite!(super::Subscription<true>);
}

mod uncounted {
    backstop_conformance::suite!(super::Subscription<false>);
}
