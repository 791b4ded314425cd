//! The URL that is given to `--http`.

use std::fmt;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

const SHAPE: &str = "--http takes an http:// or https:// URL, such as http://127.0.0.1:8080/orders";

/// Where to post. It is shown as its scheme, host and port, since any other part may be a secret.
#[derive(Clone)]
pub(in crate::run) struct Endpoint {
    /// With no user or password.
    pub(super) uri: Uri,
    pub(super) authorization: Option<HeaderValue>,
    pub(super) is_loopback: bool,
    origin: String,
}

impl Endpoint {
    /// No error repeats `text`.
    pub(in crate::run) fn parse(text: &str) -> Result<Self> {
        let mut url = Url::parse(text).context(SHAPE)?;
        ensure!(matches!(url.scheme(), "http" | "https"), SHAPE);
        // A password with one of these in it would otherwise be taken for the host and the path.
        let is_cut_short =
            url.username().is_empty() && url.port().is_some() && url[url::Position::BeforePath..].contains('@');
        ensure!(
            !is_cut_short,
            "in the URL of --http, write @ as %40 after the host, and / ? # in a password as %2F %3F %23"
        );
        let authorization = basic_authorization(&url)?;
        url.set_username("").and(url.set_password(None)).ok().context(SHAPE)?;
        url.set_fragment(None);
        let is_loopback = match url.host().context(SHAPE)? {
            Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
            Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
            Host::Ipv6(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        };
        let (uri, origin) = (url.as_str().parse().context(SHAPE)?, url.origin().ascii_serialization());
        Ok(Self { uri, authorization, is_loopback, origin })
    }

    pub(super) fn is_https(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }
}

fn basic_authorization(url: &Url) -> Result<Option<HeaderValue>> {
    if url.username().is_empty() && url.password().is_none() {
        return Ok(None);
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair)))?;
    value.set_sensitive(true);
    Ok(Some(value))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}
