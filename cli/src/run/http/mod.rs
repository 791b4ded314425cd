//! A handler that is a web server: the body in a POST, and failure by status.

mod connector;
mod endpoint;
mod presence;
mod reply;
mod request;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use backstop_driver::Handler;
use backstop_engine::{Failure, Job, Stage, Timestamp};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::{Mutex, RwLock};
use tokio::time::{Instant, timeout, timeout_at};

use self::connector::Connector;
pub(super) use self::endpoint::Endpoint;
use self::presence::Presence;

/// How long one call may wait for a server that has gone away, on top of its timeout.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long other requests are kept waiting so that a repeat can run alone.
const LONGEST_LULL: Duration = Duration::from_secs(2);
/// Less than the 2 s after which the most impatient of the common servers closes a connection itself.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);
const MOST_SUSPECTS: usize = 10_000;
const LONGEST_CONNECT: Duration = Duration::from_secs(5);

pub(super) struct HttpHandler {
    endpoint: Endpoint,
    timeout: Duration,
    kept_alive: Client<Connector, Full<Bytes>>,
    /// Makes a new connection for each request.
    fresh: Client<Connector, Full<Bytes>>,
    presence: Presence,
    /// Requests share it, except for a repeat.
    traffic: RwLock<()>,
    /// Held by the message whose turn it is to be repeated.
    repeating: Mutex<()>,
    /// The ids of messages that went back to their queue before they could be repeated.
    suspects: parking_lot::Mutex<HashSet<String>>,
}

enum Posted {
    /// The server replied, or took too long.
    Ended(Result<(), Failure>),
    /// The connection broke before a reply.
    Dropped(String),
    /// The server never saw it.
    NotSent,
}

impl HttpHandler {
    pub(super) fn new(endpoint: Endpoint, timeout: Duration) -> Result<Self> {
        let connector = connector::to(&endpoint, LONGEST_CONNECT.min(timeout / 2))?;
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION).http1_title_case_headers(true);
        Ok(Self {
            kept_alive: client.build(connector.clone()),
            fresh: client.pool_max_idle_per_host(0).build(connector.clone()),
            presence: Presence::new(connector, endpoint.clone()),
            endpoint,
            timeout,
            traffic: RwLock::default(),
            repeating: Mutex::default(),
            suspects: Default::default(),
        })
    }

    /// It times each request itself. A call may wait for the server, post, and do both again.
    pub(super) fn longest_call(&self) -> Duration {
        self.timeout.saturating_add(PATIENCE * 2).saturating_mul(2)
    }

    /// None if the server stayed away, which says nothing of the message.
    async fn deliver(&self, job: &Job) -> Option<Result<(), Failure>> {
        let is_suspect = self.suspects.lock().remove(job.message.id());
        if !is_suspect {
            match self.post_with_others(job).await {
                Posted::Ended(result) => return Some(result),
                Posted::NotSent => return None,
                Posted::Dropped(_) => {}
            }
        }
        let result = Box::pin(self.repeat_alone(job)).await;
        let mut suspects = self.suspects.lock();
        if result.is_none() && suspects.len() < MOST_SUSPECTS {
            suspects.insert(job.message.id().to_owned());
        }
        result
    }

    async fn post_with_others(&self, job: &Job) -> Posted {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let Ok(shared) = timeout_at(give_up, self.traffic.read()).await else { return Posted::NotSent };
            let posted = self.post(&self.kept_alive, job).await;
            drop(shared);
            if !matches!(posted, Posted::NotSent) || self.await_server(give_up).await.is_none() {
                return posted;
            }
        }
    }

    /// A neighbour may have crashed the server, so a message is blamed only if that happens again with it alone.
    async fn repeat_alone(&self, job: &Job) -> Option<Result<(), Failure>> {
        let give_up = Instant::now() + PATIENCE;
        let _turn = timeout_at(give_up, self.repeating.lock()).await.ok()?;
        loop {
            self.await_server(give_up).await?;
            let _alone = timeout(LONGEST_LULL, self.traffic.write()).await;
            // A request that ended meanwhile may have broken it again.
            if self.presence.is_in_doubt() {
                continue;
            }
            match self.post(&self.fresh, job).await {
                Posted::Ended(result) => return Some(result),
                Posted::Dropped(why) => return Some(Err(Failure::new("NoReply", why).at(Stage::Crash))),
                Posted::NotSent => {}
            }
        }
    }

    async fn await_server(&self, give_up: Instant) -> Option<()> {
        let in_time = Instant::now() < give_up;
        (in_time && timeout_at(give_up, self.presence.await_listening()).await == Ok(true)).then_some(())
    }

    async fn post(&self, client: &Client<Connector, Full<Bytes>>, job: &Job) -> Posted {
        let deadline = Instant::now() + self.timeout;
        let error = match timeout_at(deadline, client.request(request::of(job, &self.endpoint))).await {
            Ok(Ok(response)) => return Posted::Ended(reply::read(response, job, deadline).await),
            Ok(Err(error)) => error,
            Err(_) => return Posted::Ended(Err(Failure::timed_out(self.timeout))),
        };
        self.presence.doubt();
        if error.is_connect() { Posted::NotSent } else { Posted::Dropped(format!("{:#}", anyhow::Error::new(error))) }
    }
}

#[async_trait]
impl Handler for HttpHandler {
    fn is_away(&self) -> bool {
        self.presence.is_in_doubt()
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        self.is_away().then(|| Box::pin(self.presence.await_listening()) as _)
    }

    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(jobs.len());
        for job in jobs {
            let Some(result) = self.deliver(job).await else { break };
            results.push(result);
        }
        results
    }
}

impl super::Work for HttpHandler {
    fn wind_down(&self) {
        self.presence.stop_waiting();
    }
}
