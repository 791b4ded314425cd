//! The JSON API. A GET never scans or changes a queue.

mod changes;
mod journals;
mod letters;
mod queues;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::Value;

use crate::app::App;
use crate::problem::{Problem, Result};

/// Room for an edited body of 16 MiB, which is RabbitMQ's largest by default, with its quotes escaped.
const LARGEST_REQUEST: usize = 32 << 20;

type Shared = State<Arc<App>>;
type Answer = Result<Json<Value>>;

pub(crate) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/console", get(queues::console))
        .route("/status", get(queues::status))
        .route("/snapshot", post(queues::take_snapshot))
        .route("/vocabulary", get(queues::vocabulary))
        .route("/causes", get(letters::causes))
        .route("/messages", get(letters::messages))
        .route("/message", get(letters::message))
        .route("/rule", get(letters::rule))
        .route("/command", post(changes::command))
        .route("/preview", post(changes::preview))
        .route("/confirm", post(changes::confirm))
        .route("/undo", post(changes::undo))
        .route("/job", get(changes::job))
        .route("/cancel", post(changes::cancel))
        .route("/runs", get(journals::runs))
        .route("/run", get(journals::run))
        .fallback(async || Problem::not_found("the console has no such address"))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .with_state(app)
}

/// Answers from work that reads files, without holding up other requests.
async fn blocking(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Answer {
    let worked = tokio::task::spawn_blocking(work).await;
    worked.map_err(|panic| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, panic))?.map(Json)
}
