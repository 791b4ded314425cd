//! Clients for questions about a cluster, and clear errors when it cannot be asked. Calls block.

use std::time::{Duration, Instant};

use backstop_driver::{Error, Result};
use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::metadata::Metadata;

use super::Address;
use crate::auth::{Login, Trouble};
use crate::error::bad_settings;

/// How long a cluster that says nothing is waited for.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);
/// How long connections may fail. One server of several may be down.
const FAILURE_LIMIT: Duration = Duration::from_secs(3);
const FIRST_WAIT: Duration = Duration::from_millis(250);

impl Address {
    /// Fails, within ten seconds, unless the cluster answers, accepts the login and has the topic. It blocks.
    pub fn check(&self) -> Result<()> {
        let metadata = self.first_answer(&self.client(&self.client_config())?)?;
        let (topic, servers) = (&self.topic, &self.servers);
        match metadata.topics().first().and_then(|topic| topic.error()).map(RDKafkaErrorCode::from) {
            Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic) => {
                Err(Error::NotFound(format!(
                    "Kafka at {servers} has no topic {topic}: check its name, or make it with kafka-topics.sh --create"
                )))
            }
            Some(RDKafkaErrorCode::TopicAuthorizationFailed) => Err(Error::Denied(format!(
                "this login may not see the topic {topic}: grant it Describe, and Read or Write"
            ))),
            _ => Ok(()),
        }
    }

    /// A client for one job. On Amazon MSK its login is good for 15 minutes.
    pub fn admin(&self) -> Result<AdminClient<Login>> {
        let admin: AdminClient<Login> = self.client(&self.client_config())?;
        // Nothing polls an admin client, so it cannot ask for its token.
        admin.inner().context().hand_token_to(admin.inner())?;
        Ok(admin)
    }

    /// Any kind of client, with this address's login.
    pub(crate) fn client<C: FromClientConfigAndContext<Login>>(&self, config: &ClientConfig) -> Result<C> {
        config.create_with_context(self.login()).map_err(bad_settings)
    }

    fn first_answer(&self, client: &BaseConsumer<Login>) -> Result<Metadata> {
        let (began, mut wait, login) = (Instant::now(), FIRST_WAIT, client.context());
        loop {
            // Polling serves the request for a token, and tells the login of failures.
            while client.poll(Duration::from_millis(10)).is_some() {}
            let trouble = login.trouble();
            let limit = match trouble {
                Some(Trouble::Refused(_)) => Duration::ZERO,
                Some(_) => FAILURE_LIMIT,
                None => SILENCE_LIMIT,
            };
            let Some(left) = limit.checked_sub(began.elapsed()) else { return Err(self.explain(trouble)) };
            if let Ok(metadata) = client.fetch_metadata(Some(&self.topic), wait.min(left)) {
                return Ok(metadata);
            }
            wait *= 2;
        }
    }

    fn explain(&self, trouble: Option<Trouble>) -> Error {
        let servers = &self.servers;
        match trouble {
            Some(Trouble::Refused(reason)) => Error::Denied(format!(
                "cannot log in to Kafka at {servers}: {reason}\nCheck sasl.mechanism and the credentials."
            )),
            Some(Trouble::Tls(reason)) => Error::Denied(format!(
                "TLS with Kafka at {servers} failed: {reason}\n\
                 Check the trust store, and the key store if the broker asks for a certificate."
            )),
            other => Error::Unavailable(format!(
                "cannot reach Kafka at {servers}: {}\nCheck the host and the port. \
                 If the broker wants TLS or a login, add config=FILE to the address, with its security.protocol.",
                other.map_or("it did not answer".into(), |trouble| trouble.to_string())
            )),
        }
    }
}
