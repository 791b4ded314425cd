//! A plain HTTP client, for servers on loopback.

use tokio_rustls::rustls::crypto;

/// It uses no proxy and trusts no certificate.
pub fn loopback_client() -> reqwest::Client {
    // It needs a provider even so. One that is there already stays.
    #[expect(deprecated, reason = "ring is the provider that Backstop is built with")]
    crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("a client needs no settings")
}
