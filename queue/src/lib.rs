//! Opens a queue on any of Backstop's brokers, by the name that a user gives.
//!
//! ```no_run
//! # async fn open() -> Result<(), backstop_queue::OpenError> {
//! let queue = backstop_queue::Queue::open("orders.db", &backstop_aws::Aws::default()).await?;
//! println!("{} messages", queue.info.depth.total());
//! # Ok(()) }
//! ```

mod embedded;
mod error;

use std::sync::Arc;

use backstop_aws::{Aws, DynamoStore};
use backstop_driver::{Broker, Clock, Sink, Store};
use backstop_embedded::{Embedded, QueueOptions};
use backstop_engine::{QueueInfo, Vars};
use backstop_sqs::Sqs;
pub use error::OpenError;

/// A queue that exists.
#[derive(Clone)]
pub struct Queue {
    /// The service that holds it.
    pub broker: Arc<dyn Broker>,
    /// As it was when opened.
    pub info: QueueInfo,
    /// The file, if it is an embedded queue.
    pub embedded: Option<Embedded>,
}

impl Queue {
    /// `name` is an SQS queue's URL, ARN or name, or an embedded queue's `FILE.db` or `FILE.db#NAME`.
    pub async fn open(name: &str, aws: &Aws) -> Result<Self, OpenError> {
        if let Some(place) = embedded::Place::of(name) {
            return place.open().await;
        }
        let broker = Arc::new(Sqs::new(aws.clone()));
        let info = broker.describe(name).await.map_err(|problem| OpenError::Sqs { name: name.into(), problem })?;
        Ok(Self { broker, info, embedded: None })
    }

    /// Like [`open`](Self::open), but it creates an embedded queue that is not there.
    pub async fn open_or_create(name: &str, options: QueueOptions, aws: &Aws) -> Result<Self, OpenError> {
        match embedded::Place::of(name) {
            Some(place) => place.create(options).await,
            None if options != QueueOptions::default() => Err(OpenError::OptionsNotEmbedded),
            None => Self::open(name, aws).await,
        }
    }

    /// The clock that dates its messages.
    pub fn clock(&self) -> Clock {
        self.broker.clock()
    }

    /// `aws`, in the region of this queue.
    pub async fn regional(&self, aws: &Aws) -> Aws {
        match self.info.id.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)) {
            Some(region) => aws.in_region(region).await,
            None => aws.clone(),
        }
    }

    /// Where its consumers keep their state.
    pub fn store(&self, vars: &Vars, aws: &Aws) -> Result<Arc<dyn Store>, OpenError> {
        if let Some(store) = self.broker.own_store() {
            return Ok(store);
        }
        let table = vars.text(DynamoStore::TABLE_VARIABLE).ok_or(OpenError::NoStateTable)?;
        Ok(Arc::new(DynamoStore::new(aws.clone(), table)))
    }

    /// Its dead-letter queue, as it is now.
    pub async fn dead_letter_queue(&self) -> Option<backstop_driver::Result<QueueInfo>> {
        Some(self.broker.describe(self.info.dead_letters.as_ref()?).await)
    }
}
