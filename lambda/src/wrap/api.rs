//! The paths, headers and answers of Lambda's Runtime API, which the wrapper both serves and calls.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use serde_json::json;

pub(super) const ROOT: &str = "/2018-06-01/runtime/";
pub(super) const REQUEST_ID: HeaderName = HeaderName::from_static("lambda-runtime-aws-request-id");
pub(super) const INVOCATION_ID: HeaderName = HeaderName::from_static("lambda-runtime-invocation-id");
pub(super) const DEADLINE: HeaderName = HeaderName::from_static("lambda-runtime-deadline-ms");
pub(super) const FUNCTION_ARN: HeaderName = HeaderName::from_static("lambda-runtime-invoked-function-arn");
pub(super) const ERROR_TYPE: HeaderName = HeaderName::from_static("lambda-runtime-function-error-type");
pub(super) const ERROR_BODY: HeaderName = HeaderName::from_static("lambda-runtime-function-error-body");

/// Bytes of our own, or a stream that passes through.
pub(super) type Body = Either<Full<Bytes>, Incoming>;

/// The answer to `invocation/next`.
pub(super) fn event(headers: HeaderMap, payload: Bytes) -> Response<Body> {
    let mut response = Response::new(Either::Left(Full::new(payload)));
    *response.headers_mut() = headers;
    response
}

pub(super) fn accepted() -> Response<Body> {
    with_status(StatusCode::ACCEPTED, Bytes::from_static(br#"{"status":"OK"}"#))
}

pub(super) fn refused(status: StatusCode, error_type: &str) -> Response<Body> {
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
