//! A proxy such as companies put between a VPC and the internet.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;

use crate::Tls;
use crate::server::Server;

/// An HTTP proxy on loopback. It answers every `CONNECT` with a tunnel to one endpoint, whatever was asked for.
pub struct Proxy {
    requests: Arc<Mutex<Vec<String>>>,
    server: Server,
}

impl Proxy {
    /// Tunnels to `endpoint`.
    pub fn to(endpoint: &Tls) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (behind, seen) = (endpoint.server.address, requests.clone());
        Self { requests, server: Server::accept(move |stream| tunnel(stream, behind, seen.clone())) }
    }

    /// The value for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// The first line of every request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

async fn tunnel(client: TcpStream, behind: SocketAddr, requests: Arc<Mutex<Vec<String>>>) -> Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0, "the request broke off");
    }
    requests.lock().extend(head.lines().next().map(Into::into));
    ensure!(head.starts_with("CONNECT "), "only tunnels are served");
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut TcpStream::connect(behind).await?).await?;
    Ok(())
}
