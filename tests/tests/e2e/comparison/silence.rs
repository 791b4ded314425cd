//! AWS as a function with no route meets it: calls go out, and nothing comes back.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

/// It takes connections, so that it can tell when a function is waiting on it and the clock may skip.
pub(super) struct Silence {
    listener: TcpListener,
    callers: Vec<TcpStream>,
}

impl Silence {
    pub(super) fn new() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { listener, callers: Vec::new() }
    }

    pub(super) fn endpoint(&self) -> String {
        format!("http://{}", self.listener.local_addr().unwrap())
    }

    /// Whether anyone has called and not yet given up.
    pub(super) fn is_awaited(&mut self) -> bool {
        while let Ok((stream, _)) = self.listener.accept() {
            stream.set_nonblocking(true).unwrap();
            self.callers.push(stream);
        }
        let is_open = |stream: &mut TcpStream| {
            io::copy(stream, &mut io::sink()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        self.callers.retain_mut(is_open);
        !self.callers.is_empty()
    }
}
