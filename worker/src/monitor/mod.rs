//! The server behind `/metrics` and `/health`.

mod counters;
mod health;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use backstop_driver::{Driver, Handler, Report};
use backstop_engine::QueueInfo;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) use self::counters::Counters;
use self::health::Health;
use crate::Error;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Monitor(TcpListener);

/// Serves until it is dropped.
pub(crate) struct Serving {
    counters: Counters,
    _tasks: JoinSet<()>,
}

impl Monitor {
    pub(crate) async fn bind(address: &str) -> Result<Self, Error> {
        TcpListener::bind(address).await.map(Self).map_err(|problem| Error::Listen { address: address.into(), problem })
    }

    pub(crate) fn serve(self, driver: &Driver, queue: &QueueInfo, handler: Arc<dyn Handler>) -> Serving {
        let (counters, health) = (Counters::default(), Health::new(driver.clone(), queue, handler));
        let name = queue.id.rsplit([':', '/']).next().unwrap_or_default().to_owned();
        let mut registry = Registry::with_prefix_and_labels("backstop", [("queue".into(), name.into())].into_iter());
        registry.register_collector(Box::new(counters.clone()));
        registry.register_collector(Box::new(health.clone()));
        if let Ok(address) = self.0.local_addr() {
            tracing::info!(event = "metrics_served", %address, "serving /metrics and /health");
        }
        let routes = routes(Arc::new(registry), health.clone());
        let mut tasks = JoinSet::new();
        tasks.spawn(health.watch_broker());
        // It deals with every error itself, and never ends.
        tasks.spawn(async { axum::serve(self.0, routes).await.unwrap_or_default() });
        Serving { counters, _tasks: tasks }
    }
}

impl Serving {
    pub(crate) fn counters(&self) -> Counters {
        self.counters.clone()
    }

    pub(crate) fn count(&self, report: &Report) {
        self.counters.add(report);
    }
}

fn routes(registry: Arc<Registry>, health: Health) -> Router {
    let metrics = move || async move {
        let mut text = String::new();
        encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, OPEN_METRICS)], text))
    };
    let check = move || async move {
        let status = if health.reaches_broker() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, Json(health.as_json()))
    };
    Router::new().route("/metrics", get(metrics)).route("/health", get(check))
}
