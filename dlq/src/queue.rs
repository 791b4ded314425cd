//! Finds the dead-letter queue that a name stands for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backstop_engine::{QueueInfo, Timestamp};
use backstop_queue::{Aws, Broker, Bulk, Clock, Embedded, Sqs};

use crate::{Error, Result};

/// Longest that one round of calls may take.
pub(crate) const CALL_LIMIT: Duration = Duration::from_mins(1);

/// Where queues are.
#[derive(Clone)]
pub struct Service {
    pub(crate) broker: Arc<dyn Broker>,
    pub(crate) file: Option<Embedded>,
    pub(crate) clock: Clock,
}

impl Service {
    /// Any broker, with the clock that dates its messages.
    pub fn new(broker: Arc<dyn Broker>, clock: Clock) -> Self {
        Self { broker, file: None, clock }
    }

    /// What journals call a queue: its ARN, or `FILE#NAME`.
    pub(crate) fn address(&self, queue: &QueueInfo) -> String {
        self.file.as_ref().map_or_else(|| queue.id.clone(), |file| format!("{}#{}", file.path(), queue.id))
    }
}

impl From<Aws> for Service {
    fn from(aws: Aws) -> Self {
        Self::new(Arc::new(Sqs::new(aws)), Clock::default())
    }
}

impl From<Embedded> for Service {
    fn from(file: Embedded) -> Self {
        Self { broker: Arc::new(file.clone()), clock: file.clock(), file: Some(file) }
    }
}

/// Asks scans and runs to put everything back and end. Clones share the request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Makes the request. Calls under way finish first, so that nothing is left hidden.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it has been made.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A dead-letter queue.
#[derive(Clone)]
pub struct DeadLetters {
    pub(crate) service: Service,
    pub(crate) info: QueueInfo,
    pub(crate) stop: Stop,
}

impl DeadLetters {
    /// Opens the dead-letter queue of `queue`, or `queue` itself if it is one.
    ///
    /// One that has a redrive policy of its own is refused, since looking would move its messages on.
    pub async fn open(service: impl Into<Service>, queue: &str) -> Result<Self> {
        let opened = Self::open_spending_receives(service, queue).await?;
        match opened.info.redrive {
            Some(policy) => Err(Error::SpendsReceives {
                queue: opened.info.id,
                onward: policy.target,
                max_receives: policy.max_receives,
            }),
            None => Ok(opened),
        }
    }

    /// Like [`open`](Self::open), but accepts a dead-letter queue with a redrive policy of its own.
    pub async fn open_spending_receives(service: impl Into<Service>, queue: &str) -> Result<Self> {
        let service = service.into();
        let mut info = service.broker.describe(queue).await?;
        if let Some(policy) = &info.redrive {
            let (named_so, target_named_so) = (is_named_dead(&info.id), is_named_dead(&policy.target));
            // In a chain or a loop of redrive policies, only the names tell which end is dead.
            let is_dead = (named_so || !target_named_so)
                && service.broker.sources(&info.id).await.map_or(named_so && !target_named_so, |all| !all.is_empty());
            if !is_dead {
                info = service.broker.describe(&policy.target).await?;
            }
        }
        Ok(Self { service, info, stop: Stop::default() })
    }

    /// The queue, as it was when opened.
    pub fn info(&self) -> &QueueInfo {
        &self.info
    }

    /// Its ARN, or `FILE#NAME` for an embedded queue.
    pub fn address(&self) -> String {
        self.service.address(&self.info)
    }

    /// Ends whatever is being done with this queue.
    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// The time, by the clock that dates its messages.
    pub fn now(&self) -> Timestamp {
        self.service.clock.now()
    }

    pub(crate) async fn describe(&self) -> Result<QueueInfo> {
        Ok(self.service.broker.describe(&self.info.id).await?)
    }

    pub(crate) fn bulk(&self) -> Bulk<'_> {
        Bulk::new(&*self.service.broker, &self.info.id, CALL_LIMIT)
    }
}

/// The last part of an ARN or a URL.
pub fn queue_name(id: &str) -> &str {
    id.rsplit([':', '/']).next().unwrap_or(id)
}

fn is_named_dead(id: &str) -> bool {
    let name = queue_name(id).to_lowercase().replace(['-', '_'], "");
    ["dlq", "deadletter", "deadletters", "deadletterqueue"]
        .iter()
        .any(|end| name.trim_end_matches(".fifo").ends_with(end))
}
