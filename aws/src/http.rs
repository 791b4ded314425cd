//! The HTTP client beneath every AWS client.

use std::sync::LazyLock;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, TlsContext, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use backstop_driver::causes;

use crate::roots::trust_store;

static TLS: LazyLock<TlsContext> = LazyLock::new(|| {
    TlsContext::builder().with_trust_store(trust_store()).build().expect("a context with only a trust store")
});

/// Sends HTTPS through `HTTPS_PROXY`, except to the hosts in `NO_PROXY`.
///
/// Plain HTTP never goes through a proxy: it reaches only emulators, and the local addresses that serve credentials.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    secure: SharedHttpClient,
    plain: SharedHttpClient,
    retries_connecting: bool,
}

impl Client {
    pub(crate) fn new(retries_connecting: bool) -> Self {
        let secure = Builder::new().build_with_connector_fn(|settings, components| {
            let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(RuntimeComponents::sleep_impl));
            connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).tls_context(TLS.clone()).build()
        });
        Self { secure, plain: Builder::new().build_http(), retries_connecting }
    }
}

impl HttpClient for Client {
    fn http_connector(&self, settings: &HttpConnectorSettings, components: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(Call {
            client: self.clone(),
            settings: settings.clone(),
            components: components.clone(),
        })
    }
}

/// One attempt at a request. Its connector is chosen late, so that plain HTTP loads no certificates.
#[derive(Debug)]
struct Call {
    client: Client,
    settings: HttpConnectorSettings,
    components: RuntimeComponents,
}

impl HttpConnector for Call {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = if request.uri().starts_with("http://") { &self.client.plain } else { &self.client.secure };
        let response = client.http_connector(&self.settings, &self.components).call(request);
        if self.client.retries_connecting {
            return response;
        }
        HttpConnectorFuture::new(async { response.await.map_err(final_if_unconnected) })
    }
}

/// The SDK retries timeouts and I/O errors, and no other kind.
fn final_if_unconnected(error: ConnectorError) -> ConnectorError {
    let unconnected =
        causes(&error).filter_map(|cause| cause.downcast_ref()).any(hyper_util::client::legacy::Error::is_connect);
    if unconnected { ConnectorError::other(error.into_source(), None) } else { error }
}
