//! AWS configuration, loaded when first needed, and the one reading of the SDK's errors.

use std::sync::Arc;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_sqs::config::http::HttpResponse;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use tokio::sync::OnceCell;

use crate::Error;

/// Where AWS is and who we are. Making one costs nothing; clones share what has been loaded.
#[derive(Clone, Debug, Default)]
pub struct Aws {
    profile: Option<String>,
    region: Option<String>,
    config: Arc<OnceCell<SdkConfig>>,
}

impl Aws {
    /// Follows the usual `AWS_*` variables and files, except for what is given here.
    pub fn new(profile: Option<String>, region: Option<String>) -> Self {
        Self { profile, region, config: Arc::default() }
    }

    /// Uses a configuration that the caller has loaded.
    pub fn from_config(config: SdkConfig) -> Self {
        Self { config: Arc::new(config.into()), ..Self::default() }
    }

    /// The configuration from which to make a client.
    pub async fn config(&self) -> &SdkConfig {
        self.config.get_or_init(|| Box::pin(self.load())).await
    }

    async fn load(&self) -> SdkConfig {
        let http =
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
        // Above the longest poll, and far below the SDK's five minutes.
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(30)).build();
        let mut loader = aws_config::from_env().http_client(http).timeout_config(timeouts);
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        loader.load().await
    }
}

impl Error {
    /// Reads the failure of an AWS call. `action` is its IAM name, such as `sqs:SendMessage`.
    pub fn from_aws<E>(action: &str, resource: &str, error: &SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let status = error.raw_response().map(|response| response.status().as_u16());
        let detail = match (error.code(), error.message()) {
            (Some(code), Some(message)) => format!("{code}: {message}"),
            (Some(code), None) => code.to_owned(),
            _ => {
                let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
                chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
            }
        };
        let text = format!("{action} on {resource} failed: {detail}");
        let code_has = |words: &[&str]| error.code().is_some_and(|code| words.iter().any(|word| code.contains(word)));
        match status {
            _ if code_has(&["Throttl", "TooManyRequests", "ThroughputExceeded", "LimitExceeded", "SlowDown"]) => {
                Self::Unavailable(text)
            }
            _ if code_has(&["OverLimit"]) => Self::OverLimit(text),
            _ if code_has(&["AccessDenied"]) => Self::Denied(format!("{text}; allow {action}")),
            _ if code_has(&["NonExistent", "DoesNotExist", "NotFound", "NoSuch"]) => Self::NotFound(text),
            Some(401 | 403) => Self::Denied(text),
            Some(404) => Self::NotFound(text),
            Some(408 | 429) => Self::Unavailable(text),
            Some(400..500) => Self::Invalid(text),
            _ => Self::Unavailable(text),
        }
    }
}
