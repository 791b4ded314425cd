//! An address at which AWS cannot be reached, as from a VPC with no NAT and no endpoint.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};

use crate::server::THREADS;

/// A loopback endpoint to which no connection succeeds, for as long as this lives.
pub struct NoRoute {
    endpoint: String,
    _port: Port,
}

#[expect(dead_code, reason = "the sockets are only kept open")]
enum Port {
    NotListening(TcpSocket),
    Full(TcpListener, Vec<TcpStream>),
}

impl NoRoute {
    /// Connections are refused at once.
    pub fn refused() -> Self {
        let (socket, address) = reserve();
        Self { endpoint: format!("http://{address}"), _port: Port::NotListening(socket) }
    }

    /// Connections get no answer at all, which is what a VPC usually does.
    pub fn dropped() -> Self {
        let (socket, address) = reserve();
        let _runtime = THREADS.enter();
        let listener = socket.listen(0).expect("a listening socket");
        // The kernel drops every packet for a listener whose backlog is full.
        let mut backlog = vec![TcpStream::connect(address).expect("the first connection")];
        loop {
            match TcpStream::connect_timeout(&address, Duration::from_millis(200)) {
                Ok(waiting) => backlog.push(waiting),
                Err(error) if error.kind() == ErrorKind::TimedOut => break,
                Err(error) => panic!("cannot fill the backlog: {error}"),
            }
        }
        Self { endpoint: format!("http://{address}"), _port: Port::Full(listener, backlog) }
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }
}

fn reserve() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free port");
    let address = socket.local_addr().expect("the port");
    (socket, address)
}
