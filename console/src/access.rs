//! Who may use the console.
//!
//! Every local user, and every page that the operator opens, can reach loopback. So data and changes
//! need a token, which travels in a header: a cookie would go to other ports too.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

/// Nothing runs or loads but the console's own files, and the browser refuses to parse any text as HTML.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PROTECTIONS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Access {
    port: u16,
    token: String,
}

impl Access {
    pub(crate) fn new(port: u16) -> Result<Self, getrandom::Error> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret)?;
        Ok(Self { port, token: hex::encode(secret) })
    }

    /// A browser sends a fragment to nobody.
    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    /// A name that anyone else controls can be pointed at loopback.
    fn check_site(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        if !matches!(name, "127.0.0.1" | "localhost") || port != self.port.to_string() {
            let refusal = format!("this console answers only at http://127.0.0.1:{}", self.port);
            return Err(Problem::new(StatusCode::FORBIDDEN, refusal));
        }
        if headers.get_all(header::ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this console answers only its own pages"));
        }
        Ok(())
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        if given.unwrap_or_default().ct_eq(self.token.as_bytes()).into() {
            return Ok(());
        }
        Err(Problem::new(StatusCode::UNAUTHORIZED, "open the address that `backstop console` printed, with its token"))
    }
}

pub(crate) async fn require_own_site(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match access.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    for (name, value) in PROTECTIONS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn require_token(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    access.check_token(request.headers())?;
    Ok(next.run(request).await)
}
