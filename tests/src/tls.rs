//! Real TLS in front of a [`Front`].

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use tempfile::NamedTempFile;
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::Front;
use crate::server::Server;

/// An HTTPS endpoint on loopback, whose certificate comes from an authority of its own.
pub struct Tls {
    endpoint: String,
    authority: NamedTempFile,
    pub(crate) server: Server,
}

impl Tls {
    /// Serves `front`.
    pub fn start(front: &Front) -> Self {
        let mut name = DistinguishedName::new();
        name.push(DnType::CommonName, "Test authority");
        Self::with_authority_named(front, name)
    }

    /// [`start`](Self::start), with a name for the authority.
    pub fn with_authority_named(front: &Front, name: DistinguishedName) -> Self {
        let (acceptor, authority) = certify(name).expect("certificates");
        let behind = front.server.address;
        let server = Server::accept(move |stream| {
            let handshake = acceptor.accept(stream);
            async move {
                copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(behind).await?).await?;
                Ok(())
            }
        });
        Self { endpoint: format!("https://{}", server.address), authority, server }
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// A PEM file with the certificate of the authority.
    pub fn authority(&self) -> &Path {
        self.authority.path()
    }
}

fn certify(name: DistinguishedName) -> Result<(TlsAcceptor, NamedTempFile)> {
    let mut authority = CertificateParams::default();
    (authority.distinguished_name, authority.is_ca) = (name, IsCa::Ca(BasicConstraints::Unconstrained));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let file = NamedTempFile::new()?;
    std::fs::write(&file, authority.pem())?;

    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?;
    #[expect(deprecated, reason = "ring is the provider that Backstop is built with")]
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    Ok((Arc::new(config).into(), file))
}
