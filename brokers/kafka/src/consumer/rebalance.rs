//! Hears of rebalances, and leaves them for the member to answer once its poll has returned.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use crate::Login;

/// A change to the partitions of the source that this member has, by their numbers.
#[derive(Clone, Debug)]
pub(super) enum Change {
    Assign(Vec<i32>),
    Revoke(Vec<i32>),
}

pub(super) struct Listener {
    login: Login,
    changes: Mutex<VecDeque<Change>>,
    is_leaving: AtomicBool,
}

impl Listener {
    pub(super) fn new(login: Login) -> Self {
        Self { login, changes: Mutex::default(), is_leaving: AtomicBool::new(false) }
    }

    pub(super) fn next_change(&self) -> Option<Change> {
        self.changes.lock().pop_front()
    }

    /// From now on it answers each rebalance itself, by giving up everything.
    pub(super) fn leave(&self) {
        self.is_leaving.store(true, SeqCst);
    }
}

/// Answers an assignment.
pub(super) fn accept(client: &BaseConsumer<Listener>, partitions: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(client) { client.incremental_assign(partitions) } else { client.assign(partitions) }
}

/// Answers a revocation.
pub(super) fn release(client: &BaseConsumer<Listener>, partitions: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(client) { client.incremental_unassign(partitions) } else { client.unassign() }
}

pub(super) fn release_all(client: &BaseConsumer<Listener>) {
    client.assignment().and_then(|all| release(client, &all)).ok();
}

fn is_cooperative(client: &BaseConsumer<Listener>) -> bool {
    matches!(client.rebalance_protocol(), RebalanceProtocol::Cooperative)
}

impl ConsumerContext for Listener {
    fn rebalance(&self, client: &BaseConsumer<Self>, kind: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let numbers = partitions.elements().iter().map(|partition| partition.partition()).collect();
        match (kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, self.is_leaving.load(SeqCst)) {
            (true, false) => self.changes.lock().push_back(Change::Assign(numbers)),
            (false, false) => self.changes.lock().push_back(Change::Revoke(numbers)),
            (true, true) => drop(accept(client, &TopicPartitionList::new())),
            (false, true) => release_all(client),
        }
    }
}

impl ClientContext for Listener {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = Login::ENABLE_REFRESH_OAUTH_TOKEN;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // The client has had to go back to the start of a partition, which an operator must hear of.
        if facility == "OFFSET" && matches!(level, RDKafkaLogLevel::Warning) {
            tracing::warn!(event = "offset_reset", "{message}");
        }
        self.login.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if !matches!(error, KafkaError::PartitionEOF(_)) {
            self.login.error(error, reason);
        }
    }

    fn generate_oauth_token(&self, settings: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.login.generate_oauth_token(settings)
    }
}
