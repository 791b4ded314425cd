//! Kafka's errors as Backstop's.

use backstop_driver::{Error, Result};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

/// `doing` completes "cannot …".
pub(crate) fn failed(doing: &str, error: &KafkaError) -> Error {
    match error.rdkafka_error_code() {
        Some(code) => refused(doing, code),
        None => Error::Unavailable(format!("cannot {doing}: {error}")),
    }
}

pub(crate) fn refused(doing: &str, code: Code) -> Error {
    let text = format!("cannot {doing}: {code}");
    match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic => Error::NotFound(text),
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::SaslAuthenticationFailed
        | Code::Authentication => Error::Denied(text),
        Code::InconsistentGroupProtocol => Error::Invalid(format!(
            "{text}; give every member of the group the same partition.assignment.strategy, or use a new group"
        )),
        Code::MessageSizeTooLarge
        | Code::MessageBatchTooLarge
        | Code::InvalidRecord
        | Code::InvalidTopic
        | Code::InvalidGroupId
        | Code::InvalidSessionTimeout
        | Code::FencedInstanceId
        | Code::Fatal => Error::Invalid(text),
        _ => Error::Unavailable(text),
    }
}

/// A client could not be made. The error names the setting and leaves out its value, which may be a password.
pub(crate) fn bad_settings(error: KafkaError) -> Error {
    Error::Invalid(match error {
        KafkaError::ClientConfig(_, _, name, _) => format!("Kafka's client does not accept the setting {name}"),
        other => format!("cannot make a Kafka client: {other}"),
    })
}

/// Runs one of rdkafka's blocking calls off the runtime.
pub(crate) async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(|error| Error::Unavailable(error.to_string()))?
}
