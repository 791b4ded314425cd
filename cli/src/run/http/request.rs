//! The request that carries a message.

use std::fmt::Write;

use backstop_engine::{Attribute, Attributes, Body, Content, Job};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, Request};
use http_body_util::Full;
use serde::de::IgnoredAny;

use super::Endpoint;
use crate::run::escape::percent_encoded;

const MESSAGE_ID: HeaderName = HeaderName::from_static("backstop-message-id");
const ATTEMPT: HeaderName = HeaderName::from_static("backstop-attempt");
const GROUP: HeaderName = HeaderName::from_static("backstop-group");
const KEY: HeaderName = HeaderName::from_static("backstop-key");
const BODY_IS_NULL: HeaderName = HeaderName::from_static("backstop-body-is-null");
const ATTRIBUTES: HeaderName = HeaderName::from_static("backstop-attributes");
const X_RAY: HeaderName = HeaderName::from_static("x-amzn-trace-id");
const W3C_TRACE: [&str; 2] = ["traceparent", "tracestate"];

/// A message's text only ever becomes the value of a header that is named here.
pub(super) fn of(job: &Job, endpoint: &Endpoint) -> Request<Full<Bytes>> {
    let content = job.message.content();
    let mut request = Request::new(Full::new(Bytes::copy_from_slice(content.body.as_bytes())));
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, endpoint.uri.clone());
    let encoded = |bytes: &[u8]| value(&percent_encoded(bytes));
    let key = content.key.as_ref().filter(|key| !key.is_null());
    let headers = [
        (USER_AGENT, Some(HeaderValue::from_static(concat!("backstop/", env!("CARGO_PKG_VERSION"))))),
        (AUTHORIZATION, endpoint.authorization.clone()),
        (CONTENT_TYPE, stated_type(content).or_else(|| Some(default_type(&content.body)))),
        (MESSAGE_ID, encoded(job.message.id().as_bytes())),
        (ATTEMPT, Some(job.attempt.into())),
        (GROUP, content.group.as_ref().and_then(|group| encoded(group.as_bytes()))),
        (KEY, key.and_then(|key| encoded(key.as_bytes()))),
        (BODY_IS_NULL, content.body.is_null().then(|| HeaderValue::from_static("true"))),
        (ATTRIBUTES, Some(&content.attributes).filter(|all| !all.is_empty()).and_then(as_ascii_json)),
        (X_RAY, content.trace.as_deref().and_then(value)),
    ];
    let trace = W3C_TRACE.map(|name| (HeaderName::from_static(name), content.attributes.get(name).and_then(passed_on)));
    request.headers_mut().extend(headers.into_iter().chain(trace).filter_map(|(name, value)| Some((name, value?))));
    // Some servers refuse a POST that does not state its length, and hyper leaves out a length of 0.
    request.headers_mut().insert(http::header::CONTENT_LENGTH, content.body.len().into());
    request
}

/// None unless `text` is printable ASCII.
fn value(text: &str) -> Option<HeaderValue> {
    HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())
}

fn passed_on(attribute: &Attribute) -> Option<HeaderValue> {
    value(str::from_utf8(attribute.as_bytes()).ok()?)
}

/// Producers spell it `content-type`, `content_type` and `contentType`.
fn stated_type(content: &Content) -> Option<HeaderValue> {
    let is_type =
        |name: &str| ["content-type", "content_type", "contenttype"].iter().any(|s| name.eq_ignore_ascii_case(s));
    let (_, stated) = content.properties.iter().chain(&content.attributes).find(|(name, _)| is_type(name))?;
    passed_on(stated).filter(|value| value.as_bytes().contains(&b'/'))
}

/// Web frameworks parse JSON only when they are told that it is JSON. A broken object counts, so that
/// it is refused as broken and not as the wrong type.
fn default_type(body: &Body) -> HeaderValue {
    HeaderValue::from_static(match body.as_text() {
        Some(text) if text.starts_with('{') || serde_json::from_str::<IgnoredAny>(text).is_ok() => "application/json",
        Some(_) => "text/plain; charset=utf-8",
        None => "application/octet-stream",
    })
}

/// One header holds them all, because servers change the case of a header's name, and drop one with an underscore.
fn as_ascii_json(attributes: &Attributes) -> Option<HeaderValue> {
    let mut json = String::new();
    for unit in serde_json::to_string(attributes).ok()?.encode_utf16() {
        match u8::try_from(unit) {
            Ok(printable @ b' '..=b'~') => json.push(printable.into()),
            _ => write!(json, "\\u{unit:04x}").ok()?,
        }
    }
    value(&json)
}

#[cfg(test)]
mod tests {
    use backstop_engine::{Delivery, Message};
    use http_body_util::BodyExt;

    use super::*;

    fn request(content: Content) -> Request<Full<Bytes>> {
        let message = Message::open("orders", Delivery { id: "m-1".into(), content, ..Delivery::default() });
        of(&Job { position: 0, message: message.into(), attempt: 2 }, &Endpoint::parse("http://127.0.0.1").unwrap())
    }

    #[tokio::test]
    async fn any_bytes_arrive_exactly_and_null_is_told_from_empty() {
        let properties = [("content_type".into(), Attribute::text("avro/binary"))].into();
        let key = Some(vec![0, b'k', 0xFF].into());
        let binary = request(Content { body: vec![0xFF, 0].into(), key, properties, ..Content::default() });
        assert_eq!([KEY, CONTENT_TYPE, ATTEMPT].map(|name| &binary.headers()[name]), ["%00k%FF", "avro/binary", "2"]);
        assert_eq!(binary.into_body().collect().await.unwrap().to_bytes(), [0xFF, 0][..]);

        let is_null = |body| request(Content { body, ..Content::default() }).headers().contains_key(BODY_IS_NULL);
        assert_eq!([Body::NULL, "".into()].map(is_null), [true, false]);
    }

    #[test]
    fn no_text_of_a_message_forges_a_header() {
        const FORGED: &str = "a/b\r\nAuthorization: é\u{7F}😀";
        let names = [FORGED, "content-type", "traceparent", "authorization", "backstop-attempt"];
        let attributes: Attributes = names.map(|name| (name.to_owned(), Attribute::text(FORGED))).into();
        let (group, trace) = (Some(FORGED.into()), Some(FORGED.into()));
        let request = request(Content { attributes: attributes.clone(), group, trace, ..Content::new("text") });

        let headers = request.headers();
        assert!(headers.values().all(|value| value.to_str().is_ok()));
        assert!(["authorization", "traceparent", "x-amzn-trace-id"].iter().all(|name| !headers.contains_key(*name)));
        assert_eq!([ATTEMPT, CONTENT_TYPE].map(|name| &headers[name]), ["2", "text/plain; charset=utf-8"]);
        assert_eq!(serde_json::from_slice::<Attributes>(headers[ATTRIBUTES].as_bytes()).unwrap(), attributes);
    }
}
