//! What a broker gives the suite.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Broker, Purpose};
use backstop_engine::{Content, Settings};

/// The queue that a case needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spec {
    /// Lowercase letters, digits and dashes, unlike any other case's.
    pub name: String,
    /// Whether it must keep order within each group. Every message of such a case has a group, and no other has.
    pub ordered: bool,
    /// About how soon a dead consumer's messages should come again, where that can be set.
    pub lease: Duration,
    /// The least number of deliveries to allow, where the queue limits them.
    pub max_receives: u32,
}

/// A client of a broker.
pub struct Connection {
    /// The broker.
    pub broker: Arc<dyn Broker>,
    /// What [`describe`](backstop_driver::Sink::describe) knows the queue by.
    pub queue: String,
}

/// One queue on a running broker. Its methods panic if they fail.
#[async_trait]
pub trait Fixture: Sized + Send + Sync + 'static {
    /// Makes an empty queue, and whatever else a user would have to make.
    async fn create(spec: &Spec) -> Self;

    /// Connects as a new process would. Each consumer connects within a runtime of its own, which a crash drops.
    async fn connect(&self, purpose: Purpose, settings: &Settings) -> Connection;

    /// If several consumers can each get a copy of what is sent, a queue for one more of them, such as another
    /// group or subscription. It is asked for before anything is sent.
    async fn bystander(&self) -> Option<Self> {
        None
    }

    /// The awkward messages that only this broker carries, such as nulls, keys, properties and repeated headers.
    fn awkward_contents() -> Vec<Content> {
        Vec::new()
    }
}
