//! How connections to the server are made.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::Endpoint;

type Tcp = TokioIo<TcpStream>;
pub(super) type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<Tcp>, BoxError>;

/// Each connection, with its tunnel and its handshake, is made within `limit` or not at all.
pub(super) fn to(endpoint: &Endpoint, limit: Duration) -> Result<Connector> {
    let secured = HttpsConnectorBuilder::new().with_tls_config(tls(endpoint)?).https_or_http().enable_http1();
    let secured = secured.wrap_connector(route(endpoint));
    Ok(Connector::new(service_fn(move |uri: Uri| {
        let connecting = tokio::time::timeout(limit, secured.clone().call(uri));
        async { connecting.await.unwrap_or_else(|_| Err("connecting took too long".into())) }
    })))
}

/// Through `HTTPS_PROXY` only for HTTPS to another machine, so that no proxy ever reads a message.
fn route(endpoint: &Endpoint) -> BoxCloneSyncService<Uri, Tcp, BoxError> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    let may_use_proxy = endpoint.is_https() && !endpoint.is_loopback;
    let Some(proxy) = Matcher::from_env().intercept(&endpoint.uri).filter(|_| may_use_proxy) else {
        return BoxCloneSyncService::new(direct.map_err(BoxError::from));
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    BoxCloneSyncService::new(tunnel.map_err(BoxError::from))
}

fn tls(endpoint: &Endpoint) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    if endpoint.is_https() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        ensure!(!roots.is_empty(), "found no certificate authorities: install ca-certificates, or set SSL_CERT_FILE");
    }
    #[expect(deprecated, reason = "ring is the provider that Backstop is built with")]
    let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}
