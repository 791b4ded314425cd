//! What the operator can set of the automatic redrive.

use std::time::Duration;

use backstop_engine::{SettingError, Vars};

/// How an [`AutomaticRedrive`](crate::AutomaticRedrive) paces itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AutomaticSettings {
    /// `BACKSTOP_REDRIVE_INTERVAL`: the least that a wave is given to come back. A minute by default, because
    /// SQS's counts lag by that much.
    pub interval: Duration,
    /// `BACKSTOP_REDRIVE_RATE`: most messages a second, and 100 by default.
    pub rate: f64,
    /// `BACKSTOP_IDEMPOTENCY_WINDOW`: for messages whose context does not give the window.
    pub idempotency_window: Option<Duration>,
}

impl Default for AutomaticSettings {
    fn default() -> Self {
        Self { interval: Duration::from_mins(1), rate: 100.0, idempotency_window: None }
    }
}

impl AutomaticSettings {
    /// The defaults, with whatever `vars` sets.
    pub fn from_vars(vars: &Vars) -> Result<Self, SettingError> {
        let defaults = Self::default();
        Ok(Self {
            interval: vars.duration("BACKSTOP_REDRIVE_INTERVAL")?.unwrap_or(defaults.interval),
            rate: vars.number("BACKSTOP_REDRIVE_RATE", 0.1..=100_000.0)?.unwrap_or(defaults.rate),
            idempotency_window: vars.duration("BACKSTOP_IDEMPOTENCY_WINDOW")?,
        })
    }
}
