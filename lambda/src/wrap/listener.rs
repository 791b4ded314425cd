//! The Runtime API that one runtime process sees.
//!
//! Each process gets a port of its own, so nothing that an abandoned one says can reach us.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::api::{Body, ROOT, event, refused};
use super::upstream::Upstream;

/// Clients put up to 1 MiB of an error in a header for X-Ray, and a streamed response's error in a trailer.
const MAX_HEADER_BYTES: usize = 2 << 20;

/// What a runtime's request means.
pub(super) enum Ask {
    Next,
    Reply { id: String, failed: bool },
    InitError,
}

/// A runtime's request, which waits for its answer.
pub(super) struct Exchange {
    pub(super) ask: Ask,
    pub(super) request: Request<Incoming>,
    pub(super) answer: oneshot::Sender<Response<Body>>,
}

/// Serves until it is dropped.
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    pub(super) exchanges: mpsc::UnboundedReceiver<Exchange>,
    _server: JoinSet<()>,
}

#[derive(Clone)]
struct Router {
    exchanges: mpsc::UnboundedSender<Exchange>,
    upstream: Option<Upstream>,
    restarted: bool,
}

impl Listener {
    /// Requests that are not about invocations, such as those of extensions, go to `upstream`.
    pub(super) async fn start(upstream: Option<Upstream>, restarted: bool) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (sender, exchanges) = mpsc::unbounded_channel();
        let mut server = JoinSet::new();
        server.spawn(Router { exchanges: sender, upstream, restarted }.accept(listener));
        Ok(Self { address, exchanges, _server: server })
    }
}

impl Router {
    async fn accept(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            stream.set_nodelay(true).ok();
            let router = self.clone();
            connections.spawn(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(router.route(request).await) });
                let mut http = http1::Builder::new();
                http.title_case_headers(true).auto_date_header(false);
                http.max_buf_size(MAX_HEADER_BYTES).max_header_size(MAX_HEADER_BYTES);
                http.serve_connection(TokioIo::new(stream), service).await.ok();
            });
        }
    }

    async fn route(&self, request: Request<Incoming>) -> Response<Body> {
        let path = request.uri().path().strip_prefix(ROOT).unwrap_or_default();
        let ask = match (path, path.strip_prefix("invocation/").and_then(|rest| rest.rsplit_once('/'))) {
            ("invocation/next", _) => Ask::Next,
            ("init/error", _) => Ask::InitError,
            (_, Some((id, kind @ ("response" | "error")))) => {
                Ask::Reply { id: percent_decode_str(id).decode_utf8_lossy().into(), failed: kind == "error" }
            }
            // Under SnapStart every new process waits to be restored, but Lambda does that once.
            ("restore/next", _) if self.restarted => return event(HeaderMap::new(), Bytes::new()),
            _ => {
                let Some(upstream) = &self.upstream else { return refused(StatusCode::NOT_FOUND, "NotFound") };
                return upstream
                    .forward(request)
                    .await
                    .unwrap_or_else(|_| refused(StatusCode::BAD_GATEWAY, "NoLambda"));
            }
        };
        let (answer, answered) = oneshot::channel();
        self.exchanges.send(Exchange { ask, request, answer }).ok();
        answered.await.unwrap_or_else(|_| refused(StatusCode::FORBIDDEN, "InvalidStateTransition"))
    }
}
