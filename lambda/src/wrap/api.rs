//! The Runtime API that one runtime process sees.
//!
//! Each process gets a port of its own, so nothing that an abandoned one says can reach us.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::upstream::Upstream;

pub(super) const ROOT: &str = "/2018-06-01/runtime/";
pub(super) const REQUEST_ID: HeaderName = HeaderName::from_static("lambda-runtime-aws-request-id");
pub(super) const INVOCATION_ID: HeaderName = HeaderName::from_static("lambda-runtime-invocation-id");
pub(super) const DEADLINE: HeaderName = HeaderName::from_static("lambda-runtime-deadline-ms");
pub(super) const FUNCTION_ARN: HeaderName = HeaderName::from_static("lambda-runtime-invoked-function-arn");
pub(super) const ERROR_TYPE: HeaderName = HeaderName::from_static("lambda-runtime-function-error-type");
pub(super) const ERROR_BODY: HeaderName = HeaderName::from_static("lambda-runtime-function-error-body");

/// Bytes of our own, or a stream that passes through.
pub(super) type Body = Either<Full<Bytes>, Incoming>;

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
pub(super) struct Api {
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

impl Api {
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

/// The answer to `invocation/next`.
pub(super) fn event(headers: HeaderMap, payload: Bytes) -> Response<Body> {
    let mut response = Response::new(Either::Left(Full::new(payload)));
    *response.headers_mut() = headers;
    response
}

pub(super) fn accepted() -> Response<Body> {
    with_status(StatusCode::ACCEPTED, Bytes::from_static(br#"{"status":"OK"}"#))
}

fn refused(status: StatusCode, error_type: &str) -> Response<Body> {
    with_status(status, error_report(error_type, "backstop-wrap refused the request"))
}

fn with_status(status: StatusCode, body: Bytes) -> Response<Body> {
    let mut response = event(json_headers(), body);
    *response.status_mut() = status;
    response
}

pub(super) fn json_headers() -> HeaderMap {
    HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))])
}

pub(super) fn error_report(error_type: &str, message: &str) -> Bytes {
    json!({ "errorType": error_type, "errorMessage": message }).to_string().into()
}

/// A header's text, which is empty if there is none.
pub(super) fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
