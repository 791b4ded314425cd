//! The handler of the `kafka` suite, for the sides that are written in Rust.

use std::env::var;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;

#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "parsing is the work")]
pub(crate) struct Order {
    id: u64,
    customer: String,
    note: String,
}

pub(crate) struct Work {
    pub(crate) servers: String,
    pub(crate) topic: String,
    pub(crate) group: String,
    healthy: u64,
    pause: Duration,
    handled: AtomicU64,
}

impl Work {
    pub(crate) fn from_env() -> Result<Self> {
        Ok(Self {
            servers: var("SERVERS")?,
            topic: var("TOPIC")?,
            group: var("GROUP")?,
            healthy: var("HEALTHY")?.parse()?,
            pause: Duration::from_millis(var("PAUSE_MS")?.parse()?),
            handled: AtomicU64::new(0),
        })
    }

    /// Reports the first order and the last.
    pub(crate) async fn handle(&self, order: Order) {
        std::hint::black_box(order);
        if !self.pause.is_zero() {
            tokio::time::sleep(self.pause).await;
        }
        let count = self.handled.fetch_add(1, Ordering::Relaxed) + 1;
        if count == 1 || count == self.healthy {
            println!("handled {count}");
        }
    }
}
