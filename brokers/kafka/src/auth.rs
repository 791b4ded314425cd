//! What a client does to log in, and what it learns when it cannot.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;

/// A client's context. A context with more to do holds one, and passes on each method of [`ClientContext`].
#[derive(Clone, Debug, Default)]
pub struct Login {
    trouble: Arc<Mutex<Option<String>>>,
}

impl Login {
    /// Why the client last failed to connect, if it has.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }
}

impl ClientContext for Login {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        *self.trouble.lock() = Some(reason.into());
    }
}

impl ConsumerContext for Login {}
