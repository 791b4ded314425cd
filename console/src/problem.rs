//! Why a request was not answered, in words for the page to show.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use backstop_engine::redact::strike_credentials;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    pub(crate) text: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, text: impl Display) -> Self {
        Self { status, text: strike_credentials(&text.to_string()).into_owned() }
    }

    pub(crate) fn bad_request(text: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub(crate) fn not_found(text: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, text)
    }

    /// The request is sound, but cannot be met as things stand.
    pub(crate) fn conflict(text: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, text)
    }
}

impl From<backstop_dlq::Error> for Problem {
    fn from(error: backstop_dlq::Error) -> Self {
        match error {
            backstop_dlq::Error::Queue(error) => error.into(),
            error => Self::conflict(error),
        }
    }
}

impl From<backstop_driver::Error> for Problem {
    fn from(error: backstop_driver::Error) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, error)
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(serde_json::json!({ "error": self.text }))).into_response()
    }
}
