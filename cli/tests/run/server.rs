//! A web server that can answer with any bytes at all.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpSocket;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) line: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: String,
    /// The client's port.
    pub(crate) connection: u16,
}

impl Request {
    pub(crate) fn read(stream: &mut impl BufRead, connection: u16) -> Option<Self> {
        let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next()?;
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        Some(Self { line, headers, body: String::from_utf8(body).unwrap(), connection })
    }

    pub(crate) fn is_first_attempt(&self) -> bool {
        self.headers["backstop-attempt"] == "1"
    }
}

pub(crate) fn reply(status: u16, headers: &str, body: &str) -> Option<String> {
    Some(format!("HTTP/1.1 {status} Whatever\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()))
}

pub(crate) fn ok() -> Option<String> {
    reply(200, "", "thanks")
}

/// A port on loopback that is ours, and refuses connections until it is served.
pub(crate) struct Port(TcpSocket);

#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<Request>>>);

impl Seen {
    pub(crate) fn all(&self) -> Vec<Request> {
        self.0.lock().clone()
    }
}

impl Port {
    pub(crate) fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub(crate) fn flag(&self) -> String {
        format!("--http http://{}/orders", self.address())
    }

    /// An answer of None drops the connection.
    pub(crate) fn serve(self, answer: impl Fn(&Request) -> Option<String> + Send + Sync + 'static) -> Seen {
        self.serve_through(|stream| stream, answer)
    }

    pub(crate) fn serve_through<S: Read + Write>(
        self,
        wrap: impl Fn(TcpStream) -> S + Send + Sync + 'static,
        answer: impl Fn(&Request) -> Option<String> + Send + Sync + 'static,
    ) -> Seen {
        let (listener, seen) = (self.listen().unwrap(), Seen::default());
        let noted = seen.clone();
        let converse = Arc::new(move |stream: TcpStream| -> Option<()> {
            let connection = stream.peer_addr().ok()?.port();
            let mut stream = BufReader::new(wrap(stream));
            loop {
                let request = Request::read(&mut stream, connection)?;
                noted.0.lock().push(request.clone());
                stream.get_mut().write_all(answer(&request)?.as_bytes()).ok()?;
            }
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let converse = converse.clone();
                std::thread::spawn(move || converse(stream));
            }
        });
        seen
    }

    fn listen(self) -> io::Result<TcpListener> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listener = runtime.block_on(async { self.0.listen(128)?.into_std() })?;
        listener.set_nonblocking(false)?;
        Ok(listener)
    }
}
