//! Connections, and making them again when they are lost.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Error, Result, within};
use lapin::{Channel, Connection, ConnectionProperties};
use tokio::sync::Mutex;

use crate::Address;
use crate::error::translate;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// `purpose` names the connection in RabbitMQ's lists.
pub(crate) async fn connect(address: &Address, purpose: &str) -> Result<Connection> {
    let properties = ConnectionProperties::default().with_connection_name(format!("backstop {purpose}").into());
    let runtime = lapin::runtime::default_runtime().map_err(translate)?;
    let attempt = Connection::connect_uri_with_config(address.uri.clone(), properties, address.tls.clone(), runtime);
    let server = format!("RabbitMQ at {}", address.server());
    let explain = |error: lapin::Error| match translate(error.clone()) {
        Error::Denied(text) => Error::Denied(format!("{text} (check the user, password and virtual host in the URL)")),
        _ if error.to_string().contains("certificate") => {
            Error::Denied(format!("TLS with {server} failed: {error}; name a private authority with &cacertfile=FILE"))
        }
        _ => Error::Unavailable(format!("cannot reach {server}: {error}")),
    };
    within(CONNECT_LIMIT, &server, async { attempt.await.map_err(explain) }).await
}

/// A connection that is made when it is first needed, and again after it is lost.
pub(crate) struct Link {
    address: Arc<Address>,
    purpose: &'static str,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Link {
    pub(crate) fn new(address: Arc<Address>, purpose: &'static str) -> Self {
        Self { address, purpose, connection: Mutex::default() }
    }

    pub(crate) async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        match &*current {
            Some(connection) if connection.status().connected() => Ok(connection.clone()),
            _ => Ok(current.insert(connect(&self.address, self.purpose).await?.into()).clone()),
        }
    }

    pub(crate) async fn channel(&self) -> Result<Channel> {
        self.connection().await?.create_channel().await.map_err(translate)
    }

    pub(crate) async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            close(&connection).await;
        }
    }
}

/// Should this fail, the connection is gone all the same, and RabbitMQ requeues what it held.
pub(crate) async fn close(connection: &Connection) {
    tokio::time::timeout(CONNECT_LIMIT, connection.close(200, "done".into())).await.ok();
}
