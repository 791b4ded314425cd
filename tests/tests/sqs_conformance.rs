//! SQS passes the suite that every broker must: the strict model, through the real SDK.

use std::sync::Arc;

use backstop_conformance::{Connection, Fixture, Spec, async_trait};
use backstop_driver::Purpose;
use backstop_engine::{Attribute, Content, Settings};
use backstop_sim::QueueSpec;
use backstop_sqs::Sqs;
use backstop_tests::Front;

struct Model {
    front: Front,
    arn: String,
}

#[async_trait]
impl Fixture for Model {
    async fn create(spec: &Spec) -> Self {
        let front = Front::default();
        let name = format!("{}{}", spec.name, if spec.ordered { ".fifo" } else { "" });
        let queue = QueueSpec { visibility: spec.lease, ..QueueSpec::new(name) };
        let (arn, _) = front.sqs().create_with_dlq(queue, spec.max_receives);
        Self { front, arn }
    }

    async fn connect(&self, _: Purpose, _: &Settings) -> Connection {
        Connection { broker: Arc::new(Sqs::new(self.front.aws())), queue: self.arn.clone() }
    }

    fn awkward_contents() -> Vec<Content> {
        let number = Attribute { data_type: "Number.cents".into(), ..Attribute::text("1250") };
        let typed = [("bytes".into(), Attribute::binary([0xFF, 0])), ("price".into(), number)];
        vec![Content { attributes: typed.into(), ..Content::new("typed") }]
    }
}

backstop_conformance::suite!(Model);
