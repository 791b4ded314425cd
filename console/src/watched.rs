//! One of the console's queues.

use std::sync::Arc;

use backstop_dlq::{DeadLetters, OpenOptions, Service, Snapshot, queue_name};
use backstop_queue::Queue;
use parking_lot::Mutex;

use crate::job::Jobs;
use crate::problem::{Problem, Result};

pub(crate) struct Watched {
    /// What URLs call it.
    pub(crate) key: String,
    pub(crate) queue: Queue,
    /// The address of its dead-letter queue, as journals give it.
    pub(crate) address: String,
    pub(crate) snapshot: Mutex<Option<Arc<Snapshot>>>,
    pub(crate) jobs: Jobs,
    options: OpenOptions,
}

impl Watched {
    pub(crate) async fn open(queue: Queue, options: OpenOptions) -> backstop_dlq::Result<Self> {
        let address = DeadLetters::open_with(service(&queue), &queue.info.id, options).await?.address();
        let key = queue_name(&queue.info.id).to_owned();
        Ok(Self { key, queue, address, snapshot: Mutex::default(), jobs: Jobs::default(), options })
    }

    /// Its dead-letter queue as it is now, since the console may have been open for days.
    pub(crate) async fn dead_letters(&self) -> backstop_dlq::Result<DeadLetters> {
        DeadLetters::open_with(service(&self.queue), &self.queue.info.id, self.options).await
    }

    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.snapshot.lock().clone().ok_or_else(|| Problem::conflict("take a snapshot of this queue first"))
    }
}

pub(crate) fn service(queue: &Queue) -> Service {
    Service::new(queue.broker.clone(), queue.clock())
}
