//! The certificate authorities that are trusted to vouch for AWS.

use std::path::Path;

use aws_smithy_http_client::tls::TrustStore;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The system's, those in `AWS_CA_BUNDLE`, and a copy of Mozilla's: some runtimes and images have none of their own.
pub(crate) fn trust_store() -> TrustStore {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    roots.extend_from_slice(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    if let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        match read_bundle(path.as_ref()) {
            Ok(bundle) => roots.extend(bundle),
            Err(error) => tracing::warn!(
                event = "ca_bundle_ignored",
                path = %path.display(),
                %error,
                "cannot use AWS_CA_BUNDLE; it must name a file of PEM certificates"
            ),
        }
    }
    roots.sort_by(|one, other| one.as_ref().cmp(other.as_ref()));
    roots.dedup();
    // The SDK panics on a certificate that it cannot parse.
    roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    roots.iter().map(to_pem).fold(TrustStore::empty(), TrustStore::with_pem_certificate)
}

fn read_bundle(path: &Path) -> Result<Vec<CertificateDer<'static>>, Box<dyn std::error::Error>> {
    let bytes = std::fs::read(path)?;
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let bundle = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    if bundle.is_empty() {
        return Err("it holds no certificate".into());
    }
    Ok(bundle)
}

fn to_pem(root: &CertificateDer<'_>) -> String {
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(root))
}
