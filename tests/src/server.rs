//! A server on a free loopback port.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};

pub(crate) type Request = hyper::Request<Bytes>;
pub(crate) type Response = hyper::Response<Full<Bytes>>;

/// Runtime clients send an error header of up to 1 MiB.
const MAX_HEAD_BYTES: usize = 2 << 20;

pub(crate) static THREADS: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads for the servers"));

/// Serves until it is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    task: JoinHandle<()>,
}

impl Server {
    pub(crate) fn start<F>(answer: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send,
    {
        let service = service_fn(move |request: hyper::Request<Incoming>| {
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await?.to_bytes());
                Ok::<_, hyper::Error>(answer(request).await)
            }
        });
        Self::accept(move |stream| {
            let mut http = http1::Builder::new();
            http.title_case_headers(true).max_buf_size(MAX_HEAD_BYTES).max_header_size(MAX_HEAD_BYTES);
            let served = http.serve_connection(TokioIo::new(stream), service.clone());
            async { Ok(served.await?) }
        })
    }

    /// Hands each connection to `serve`. If that fails, the connection closes.
    pub(crate) fn accept<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let address = listener.local_addr().expect("the port");
        let task = THREADS.spawn(async move {
            let listener = TcpListener::from_std(listener).expect("a tokio socket");
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                // Fails only if the peer has already gone.
                let _ = stream.set_nodelay(true);
                connections.spawn(serve(stream));
            }
        });
        Self { address, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) fn json_response(status: u16, headers: &[(&str, &str)], body: &Value) -> Response {
    let mut response = hyper::Response::builder().status(status).header("content-type", "application/json");
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(body.to_string().into()).expect("a well-formed response")
}
