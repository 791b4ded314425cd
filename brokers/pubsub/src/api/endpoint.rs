//! Where Pub/Sub is, and whether to log in to it.

use backstop_driver::{Error, Result};
use url::{Host, Url};

const SERVICE: &str = "https://pubsub.googleapis.com";
const EMULATOR_VARIABLE: &str = "PUBSUB_EMULATOR_HOST";
/// The variable that `gcloud` reads for the same purpose.
const ENDPOINT_VARIABLE: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB";

/// Google's service, or an emulator of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub(super) url: Url,
    pub(super) is_emulator: bool,
}

impl Endpoint {
    /// The emulator in `PUBSUB_EMULATOR_HOST`, or else the service, at `CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB`
    /// if that is set.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        match variable(EMULATOR_VARIABLE) {
            Some(host) => Self::emulator(&host),
            None => Self::service(variable(ENDPOINT_VARIABLE).as_deref().unwrap_or(SERVICE)),
        }
    }

    /// An emulator at `HOST:PORT`. No credentials are looked for, or sent.
    pub fn emulator(host: &str) -> Result<Self> {
        let url = Url::parse(&format!("http://{}", host.trim().trim_start_matches("http://"))).ok();
        let url = url.filter(|url| url.path() == "/" && url.username().is_empty());
        let url = url.ok_or_else(|| Error::Invalid(format!("set {EMULATOR_VARIABLE} to HOST:PORT, or unset it")))?;
        Ok(Self { url, is_emulator: true })
    }

    fn service(url: &str) -> Result<Self> {
        let is_local = |url: &Url| matches!(url.host(), Some(Host::Ipv4(address)) if address.is_loopback());
        // An access token must not cross a network in the clear.
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https" || url.scheme() == "http" && is_local(url));
        let url = url.ok_or_else(|| Error::Invalid(format!("set {ENDPOINT_VARIABLE} to an https URL, or unset it")))?;
        Ok(Self { url, is_emulator: false })
    }
}
