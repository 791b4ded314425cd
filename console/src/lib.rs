//! A web console for dead letters, served on loopback.
//!
//! It is a view of `backstop-dlq`, which makes every decision. The pages are in `assets/`, and ask
//! the JSON API of `api/` for all that they show.
//!
//! ```no_run
//! use backstop_console::{Console, Settings};
//! use backstop_queue::{Aws, Opener, Purpose};
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let queue = Opener::new(&Aws::default(), Purpose::Replay).open("orders.db").await?;
//! let console = Console::bind(vec![queue], Settings::new()?, 0).await?;
//! println!("{}", console.url());
//! console.serve(std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod access;
mod api;
mod app;
mod assets;
mod change;
mod command;
#[cfg(fuzzing)]
pub mod fuzz;
mod job;
mod problem;
mod query;
mod runs;
mod settings;
mod watched;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use backstop_queue::Queue;
use tokio::net::TcpListener;

use self::access::Access;
use self::app::App;
pub use self::settings::{Flags, Settings};

/// Why the console cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A queue has no dead-letter queue that it may read.
    #[error(transparent)]
    Queue(#[from] backstop_dlq::Error),
    /// The port is taken or forbidden.
    #[error("cannot listen on 127.0.0.1:{port}: {cause}; choose another --port")]
    Listen {
        /// The port.
        port: u16,
        /// What the system said.
        cause: io::Error,
    },
    /// The system gave no random bytes.
    #[error("cannot make a token: {0}")]
    Token(getrandom::Error),
}

/// A console that is listening, and has yet to answer.
pub struct Console {
    listener: TcpListener,
    access: Arc<Access>,
    app: Arc<App>,
}

impl Console {
    /// Finds each queue's dead-letter queue, and listens on 127.0.0.1. Port 0 is any free one.
    pub async fn bind(queues: Vec<Queue>, settings: Settings, port: u16) -> Result<Self, StartError> {
        let app = App::open(queues, settings).await?;
        let cannot_listen = |cause| StartError::Listen { port, cause };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
        let access = Access::new(listener.local_addr().map_err(cannot_listen)?.port()).map_err(StartError::Token)?;
        Ok(Self { listener, access: access.into(), app: app.into() })
    }

    /// Its address, with the token that lets a browser in.
    pub fn url(&self) -> String {
        self.access.url()
    }

    /// Answers until `stop`. It then cancels its scans and runs, and waits for them to leave nothing hidden.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let api = api::router(self.app.clone()).layer(from_fn_with_state(self.access.clone(), access::require_token));
        let router = Router::new().nest("/api", api).fallback(assets::serve);
        let router = router.layer(from_fn_with_state(self.access, access::require_own_site));
        let served = tokio::select! {
            served = axum::serve(self.listener, router) => served,
            () = stop => Ok(()),
        };
        self.app.stop().await;
        served
    }
}
