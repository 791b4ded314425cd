//! The embedded queue passes the suite that every broker must.

use std::path::PathBuf;
use std::sync::Arc;

use backstop_conformance::{Connection, Fixture, Spec, async_trait};
use backstop_driver::Purpose;
use backstop_embedded::{Embedded, QueueOptions};
use backstop_engine::{Attribute, AttributeValue, Attributes, Body, Content, Settings};
use tempfile::TempDir;

pub(crate) struct File {
    _folder: TempDir,
    path: PathBuf,
    queue: String,
}

#[async_trait]
impl Fixture for File {
    async fn create(spec: &Spec) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("queue.db");
        let options =
            QueueOptions { fifo: spec.ordered, visibility: Some(spec.lease), max_receives: Some(spec.max_receives) };
        Embedded::create(&path).unwrap().ensure_queue(&spec.name, options).unwrap();
        Self { _folder: folder, path, queue: spec.name.clone() }
    }

    async fn connect(&self, _: Purpose, _: &Settings) -> Connection {
        Connection { broker: Arc::new(Embedded::open(&self.path).unwrap()), queue: self.queue.clone() }
    }

    fn awkward_contents() -> Vec<Content> {
        let mut repeated = Attributes::new();
        repeated.push("z".into(), Attribute::binary([0xFF, 0]));
        repeated.push("a b".into(), Attribute::text(""));
        repeated.push("z".into(), Attribute { data_type: "Binary".into(), value: AttributeValue::Null });
        let many = (0..30).map(|number| (format!("header-{number}"), Attribute::text("x"))).collect();
        vec![
            Content { body: Body::NULL, key: Some(vec![0xFE, 0].into()), ..Content::default() },
            Content { key: Some("".into()), attributes: repeated, ..Content::new("a\0b") },
            Content {
                properties: [("content-type".into(), Attribute::text("text/plain"))].into(),
                ..Content::new("x")
            },
            Content { attributes: many, ..Content::new("x".repeat(2 << 20)) },
        ]
    }
}

backstop_conformance::suite!(File);
