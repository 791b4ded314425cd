//! Whether the server is listening. It is asked with connections that carry no request.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::{Connector, Endpoint};

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// A dying process, and a container's port with nothing behind it, accept a connection and then close it.
const MUST_STAY_OPEN: Duration = Duration::from_millis(30);

pub(super) struct Presence {
    connector: Connector,
    endpoint: Endpoint,
    in_doubt: AtomicBool,
    /// Whether the log says that it is away. Whoever holds this does the looking for everyone.
    reported_away: Mutex<bool>,
    stopping: CancellationToken,
}

impl Presence {
    pub(super) fn new(connector: Connector, endpoint: Endpoint) -> Self {
        Self { connector, endpoint, in_doubt: true.into(), reported_away: false.into(), stopping: Default::default() }
    }

    /// True at the start and after any broken connection, until it has been seen to listen.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(SeqCst)
    }

    pub(super) fn doubt(&self) {
        self.in_doubt.store(true, SeqCst);
    }

    pub(super) fn stop_waiting(&self) {
        self.stopping.cancel();
    }

    /// False if the worker is stopping.
    pub(super) async fn await_listening(&self) -> bool {
        self.stopping.run_until_cancelled(self.look_until_listening()).await.is_some()
    }

    async fn look_until_listening(&self) {
        let (mut reported_away, url) = (self.reported_away.lock().await, self.endpoint.to_string());
        while self.is_in_doubt() {
            let Err(problem) = self.look().await else { break };
            if !std::mem::replace(&mut *reported_away, true) {
                let problem = format!("{problem:#}");
                tracing::error!(event = "handler_away", url, problem, "the handler is not listening: waiting for it");
            }
            sleep(BETWEEN_LOOKS).await;
        }
        if std::mem::take(&mut *reported_away) {
            tracing::warn!(event = "handler_back", url, "the handler is listening: running messages");
        }
    }

    async fn look(&self) -> Result<()> {
        let connection = self.connector.clone().call(self.endpoint.uri.clone()).await.map_err(|e| anyhow!(e))?;
        let stayed_open = timeout(MUST_STAY_OPEN, TokioIo::new(connection).read_u8()).await.is_err();
        ensure!(stayed_open, "what accepted the connection closed it, or does not speak HTTP");
        self.in_doubt.store(false, SeqCst);
        Ok(())
    }
}
