//! Lambda's event source mappings.

use aws_sdk_lambda::config::retry::RetryConfig;
use aws_sdk_lambda::types::{EventSourceMappingConfiguration, FunctionResponseType};
use aws_sdk_lambda::{Client, Config};
use backstop_aws::aws_error;
use backstop_engine::Timestamp;
use tokio::sync::OnceCell;

use backstop_aws::Aws;
use backstop_driver::Result;

/// The link by which Lambda polls a queue for a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its id.
    pub uuid: String,
    /// The queue's ARN.
    pub queue: String,
    /// The function's ARN.
    pub function: String,
    /// `Enabled`, `Disabled`, `Disabling` and so on.
    pub state: String,
    /// Whether `ReportBatchItemFailures` is on.
    pub partial_failures: bool,
    /// When it last changed.
    pub changed_at: Timestamp,
}

impl Mapping {
    /// Whether it has stopped polling, or is about to.
    pub fn is_paused(&self) -> bool {
        matches!(self.state.as_str(), "Disabled" | "Disabling")
    }
}

impl From<EventSourceMappingConfiguration> for Mapping {
    fn from(mapping: EventSourceMappingConfiguration) -> Self {
        let changed_at = mapping.last_modified.and_then(|time| time.to_millis().ok()).unwrap_or_default();
        Self {
            partial_failures: mapping
                .function_response_types()
                .contains(&FunctionResponseType::ReportBatchItemFailures),
            uuid: mapping.uuid.unwrap_or_default(),
            queue: mapping.event_source_arn.unwrap_or_default(),
            function: mapping.function_arn.unwrap_or_default(),
            state: mapping.state.unwrap_or_default(),
            changed_at: Timestamp::from_millis(changed_at as u64),
        }
    }
}

/// Reads and switches mappings.
#[derive(Debug)]
pub struct Mappings {
    aws: Aws,
    client: OnceCell<Client>,
}

impl Mappings {
    /// Makes no client and no call until it is used.
    pub fn new(aws: Aws) -> Self {
        Self { aws, client: OnceCell::new() }
    }

    /// The Lambda client, for calls beyond these.
    pub async fn client(&self) -> &Client {
        self.client.get_or_init(async || Client::new(self.aws.config().await)).await
    }

    /// The mappings of a function, of a queue (by ARN), or between the two.
    pub async fn list(&self, function: Option<&str>, queue: Option<&str>) -> Result<Vec<Mapping>> {
        let request = self.client().await.list_event_source_mappings();
        let request = request.set_function_name(function.map(Into::into)).set_event_source_arn(queue.map(Into::into));
        let found = request.into_paginator().items().send().try_collect().await;
        let found = found
            .map_err(|error| aws_error("lambda:ListEventSourceMappings", queue.or(function).unwrap_or("*"), &error))?;
        Ok(found.into_iter().map(Mapping::from).collect())
    }

    /// The mappings between a function and a queue, in one request. Asking again would only feed a throttle.
    pub async fn list_once(&self, function: &str, queue: &str) -> Result<Vec<Mapping>> {
        let request = self.client().await.list_event_source_mappings().function_name(function).event_source_arn(queue);
        let once = Config::builder().retry_config(RetryConfig::disabled());
        let found = request.customize().config_override(once).send().await;
        let found = found.map_err(|error| aws_error("lambda:ListEventSourceMappings", queue, &error))?;
        Ok(found.event_source_mappings.into_iter().flatten().map(Mapping::from).collect())
    }

    pub(crate) async fn set_enabled(&self, uuid: &str, enabled: bool) -> Result<()> {
        let answer = self.client().await.update_event_source_mapping().uuid(uuid).enabled(enabled).send().await;
        answer.map(drop).map_err(|error| aws_error("lambda:UpdateEventSourceMapping", uuid, &error))
    }
}
