//! Finds the dead-letter queue that a name stands for.

use std::sync::Arc;
use std::time::Duration;

use backstop_aws::Aws;
use backstop_driver::{Broker, Bulk, Clock};
use backstop_engine::{QueueInfo, Timestamp};
use backstop_sqs::Sqs;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// Longest that one round of calls may take.
pub(crate) const CALL_LIMIT: Duration = Duration::from_mins(1);

/// Where queues are.
#[derive(Clone)]
pub struct Service {
    pub(crate) broker: Arc<dyn Broker>,
    pub(crate) clock: Clock,
}

impl Service {
    /// Any broker, with the clock that dates its messages.
    pub fn new(broker: Arc<dyn Broker>, clock: Clock) -> Self {
        Self { broker, clock }
    }

    /// What journals call a queue.
    pub(crate) fn address(&self, queue: &QueueInfo) -> String {
        self.broker.address(&queue.id)
    }
}

impl<B: Broker + 'static> From<Arc<B>> for Service {
    fn from(broker: Arc<B>) -> Self {
        let clock = broker.clock();
        Self::new(broker, clock)
    }
}

/// SQS, under this identity.
impl From<Aws> for Service {
    fn from(aws: Aws) -> Self {
        Arc::new(Sqs::new(aws)).into()
    }
}

/// Risks that [`DeadLetters::open_with`] may be told to accept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenOptions {
    /// Take the queue itself as the dead-letter queue, though nothing shows that it is one.
    pub is_dlq: bool,
    /// Accept a dead-letter queue that has a redrive policy of its own.
    pub spend_receives: bool,
}

/// A dead-letter queue.
#[derive(Clone)]
pub struct DeadLetters {
    pub(crate) service: Service,
    pub(crate) info: QueueInfo,
    pub(crate) spend_receives: bool,
    cancellation: CancellationToken,
}

impl DeadLetters {
    /// Opens the dead-letter queue of `queue`, or `queue` itself if its sources or its name show it to be one.
    ///
    /// One that has a redrive policy of its own is refused, since looking would move its messages on.
    pub async fn open(service: impl Into<Service>, queue: &str) -> Result<Self> {
        Self::open_with(service, queue, OpenOptions::default()).await
    }

    /// Like [`open`](Self::open), with fewer refusals.
    pub async fn open_with(service: impl Into<Service>, queue: &str, options: OpenOptions) -> Result<Self> {
        let service = service.into();
        let named = service.broker.describe(queue).await?;
        let info = if options.is_dlq { named } else { dead_letter_queue_for(named, &*service.broker).await? };
        match info.dead_letters.clone().zip(info.max_receives) {
            Some((onward, max_receives)) if !options.spend_receives => {
                Err(Error::SpendsReceives { queue: info.id, onward, max_receives })
            }
            _ => Ok(Self {
                service,
                info,
                spend_receives: options.spend_receives,
                cancellation: CancellationToken::new(),
            }),
        }
    }

    /// The queue, as it was when opened.
    pub fn info(&self) -> &QueueInfo {
        &self.info
    }

    /// A name for it that no other queue has, such as its ARN, or `FILE#NAME`.
    pub fn address(&self) -> String {
        self.service.address(&self.info)
    }

    /// The same queue, for work that `token` can end. Calls under way finish first, so that nothing
    /// is left hidden. Work through `self` and its other clones goes on.
    #[must_use]
    pub fn cancelled_by(&self, token: &CancellationToken) -> Self {
        Self { cancellation: token.clone(), ..self.clone() }
    }

    /// Whether the token given to [`cancelled_by`](Self::cancelled_by) has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// The time, by the clock that dates its messages.
    pub fn now(&self) -> Timestamp {
        self.service.clock.now()
    }

    /// About how many dead letters it held when opened, if its broker can say.
    pub fn depth(&self) -> Option<u64> {
        self.knows_depth().then(|| self.info.depth.total())
    }

    pub(crate) fn knows_depth(&self) -> bool {
        self.service.broker.knows_depth()
    }

    pub(crate) async fn describe(&self) -> Result<QueueInfo> {
        Ok(self.service.broker.describe(&self.info.id).await?)
    }

    pub(crate) fn bulk(&self) -> Bulk<'_> {
        Bulk::new(&*self.service.broker, &self.info.id, CALL_LIMIT)
    }
}

/// The dead-letter queue of `named`, or `named` itself if there is evidence that it is one.
async fn dead_letter_queue_for(named: QueueInfo, broker: &dyn Broker) -> Result<QueueInfo> {
    match (broker.is_dead_letter_queue(&named).await?, &named.dead_letters) {
        (Some(true), _) => Ok(named),
        (Some(false), Some(target)) => Ok(broker.describe(target).await?),
        (Some(false), None) => {
            Err(Error::MayBeLive { queue: named.id, doubt: "its broker does not take it for one".into() })
        }
        (None, _) => judged_by_sources_and_name(named, broker).await,
    }
}

async fn judged_by_sources_and_name(named: QueueInfo, broker: &dyn Broker) -> Result<QueueInfo> {
    let named_dead = is_named_dead(&named.id);
    let has_sources = async || broker.sources(&named.id).await.map(|sources| !sources.is_empty());
    let Some(target) = &named.dead_letters else {
        if named_dead {
            return Ok(named);
        }
        let doubt = match has_sources().await {
            Ok(true) => return Ok(named),
            Ok(false) => "no queue sends its dead letters there".into(),
            Err(error) => format!("its sources cannot be listed ({error})"),
        };
        return Err(Error::MayBeLive { queue: named.id, doubt });
    };
    // In a chain or a loop of redrive policies, only the names tell which end is dead.
    let is_dead = match (named_dead, is_named_dead(target)) {
        (false, true) => false,
        (true, false) => has_sources().await.unwrap_or(true),
        _ => has_sources().await.unwrap_or(false),
    };
    if is_dead { Ok(named) } else { Ok(broker.describe(target).await?) }
}

/// The last part of a queue's id or address, which is enough to show.
pub fn queue_name(id: &str) -> &str {
    let last = id.rsplit([':', '/']).next().unwrap_or(id);
    last.split_once("?queue=").map_or(last, |(_, name)| name)
}

fn is_named_dead(id: &str) -> bool {
    let name = queue_name(id).to_lowercase().replace(['-', '_'], "");
    ["dlq", "deadletter", "deadletters", "deadletterqueue"]
        .iter()
        .any(|end| name.trim_end_matches(".fifo").ends_with(end))
}
