//! The policy and the settings of every case.

use std::time::Duration;

use backstop_engine::{Action, Case, Class, Failure, Settings, Verdict};

/// The wait before an ordinary retry.
pub(crate) const SHORT_WAIT: Duration = Duration::from_secs(1);
/// Longer than any case lasts.
const LONG_WAIT: Duration = Duration::from_mins(10);
/// What a [`DOOMED`] or [`DOWN`] failure gets.
pub(crate) const ATTEMPTS: u32 = 3;

/// Retried without end.
pub(crate) const FLAKY: &str = "Flaky";
/// Retried after the case has ended.
pub(crate) const SLOW: &str = "Slow";
/// Retried, and then parked.
pub(crate) const DOOMED: &str = "Doomed";
/// The same, and a sign of an outage.
pub(crate) const DOWN: &str = "Down";
/// Parked at once, as is any other type.
pub(crate) const POISON: &str = "Poison";

pub(crate) fn fail(error_type: &str) -> Result<(), Failure> {
    Err(Failure::new(error_type, "as planned"))
}

pub(crate) fn classify(case: &Case) -> Result<Verdict, String> {
    let error_type = case.failure.error_type.as_str();
    let (class, action) = match error_type {
        DOOMED | DOWN if case.history.attempts >= ATTEMPTS => (Class::Transient, Action::Park),
        FLAKY | DOOMED | DOWN => (Class::Transient, Action::RetryAfter(SHORT_WAIT)),
        SLOW => (Class::Transient, Action::RetryAfter(LONG_WAIT)),
        _ => (Class::Permanent, Action::Park),
    };
    let rule = error_type.to_lowercase();
    Ok(Verdict { class, action, rule, sign_of_outage: error_type == DOWN, attempt_limit: None, from_stock: false })
}

pub(crate) fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.jitter = 0.0;
    settings.guard.samples = 10;
    settings.guard.probe_interval = SHORT_WAIT;
    settings.guard.min_hold = SHORT_WAIT;
    settings.guard.fifo_hold_out = SHORT_WAIT;
    settings
}
