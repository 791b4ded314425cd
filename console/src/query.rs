//! A request's query string. A page passes on its own, so a URL says all that a view shows.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use backstop_dlq::{Filter, Treatment};

use crate::problem::{Problem, Result};

/// Each condition costs a pass over the snapshot.
const MOST_PARAMETERS: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Query {
    /// The key of one of the console's queues.
    pub(crate) queue: String,
    pub(crate) message: Option<String>,
    pub(crate) run: Option<String>,
    pub(crate) job: Option<u64>,
    pub(crate) treat: Option<Treatment>,
    pub(crate) offset: usize,
    /// From every other parameter, each of which is named as its flag is.
    pub(crate) filter: Filter,
}

impl Query {
    /// An unknown name is refused: a misspelt filter must not choose every message.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text.split('&').count() > MOST_PARAMETERS {
            return Err(Problem::bad_request(format!("an address may have up to {MOST_PARAMETERS} parameters")));
        }
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            query.set(&name, &value).map_err(|fault| Problem::bad_request(format!("{name}={value}: {fault}")))?;
        }
        Ok(query)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "queue" => self.queue = value.into(),
            "message" => self.message = Some(value.into()),
            "run" => self.run = Some(value.into()),
            "job" => self.job = Some(parsed(value)?),
            "treat" => self.treat = Some(parsed(value)?),
            "offset" => self.offset = parsed(value)?,
            flag => self.filter.add_flag(flag, value)?,
        }
        Ok(())
    }
}

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

/// The value of a parameter that this request needs.
pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Problem::bad_request(format!("the address names no {name}")))
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default())
    }
}
