//! How long a message waits.

use std::time::Duration;

use crate::{Action, Class, QueueInfo, Settings, Timestamp, Verdict};

/// How long a standard queue's receives and copies are stretched to last.
const STANDARD_HOLD_OUT: Duration = Duration::from_hours(48);

/// A little under the longest that one receive can hide a message.
const LONGEST_WAIT: Duration = Duration::from_hours(11);

/// What the engine does when the policy gives no verdict: retry, slowly, and never give up.
pub(crate) fn fallback_verdict(attempts: u32) -> Verdict {
    Verdict {
        class: Class::Unknown,
        action: Action::RetryAfter(backoff(Duration::from_secs(15), attempts)),
        rule: "policy-fault".into(),
        sign_of_outage: true,
        attempt_limit: None,
        from_stock: false,
    }
}

pub(crate) fn backoff(first: Duration, attempts: u32) -> Duration {
    (first * (1 << attempts.saturating_sub(1).min(16))).min(Duration::from_mins(15))
}

/// Jitter only lengthens a wait, so a retry-after stays honoured. `draw` is uniform in 0..1.
pub(crate) fn jittered(span: Duration, settings: &Settings, draw: f64) -> Duration {
    span.min(settings.max_delay).mul_f64(1.0 + settings.jitter * draw)
}

/// About half of `age`, so that the receives spent grow with the logarithm of an outage.
/// It is longer where the receives and copies left would otherwise run out early.
pub(crate) fn hold(
    age: Duration,
    waits_left: Option<u32>,
    queue: &QueueInfo,
    settings: &Settings,
    draw: f64,
) -> Duration {
    let guard = &settings.guard;
    let horizon = if queue.fifo { guard.fifo_hold_out.max(queue.patience()) } else { STANDARD_HOLD_OUT };
    let stretched = waits_left.filter(|waits| *waits > 0 && age < horizon).map_or(Duration::ZERO, |waits| {
        let start = age.max(guard.min_hold).max(Duration::from_millis(1));
        let growth = horizon.div_duration_f64(start).powf(1.0 / f64::from(waits));
        let later_waits = LONGEST_WAIT.min(settings.max_delay).saturating_mul(waits - 1);
        start.mul_f64(growth).max(horizon.saturating_sub(later_waits)).saturating_sub(age)
    });
    jittered((age / 2).max(stretched).max(guard.min_hold), settings, draw)
}

/// The last moment at which a message can safely be put back before retention deletes it.
pub(crate) fn last_safe_moment(info: &QueueInfo, sent_at: Timestamp) -> Timestamp {
    sent_at + (info.retention - info.retention_margin())
}

/// Queues count in whole seconds.
pub(crate) fn rounded_up(span: Duration) -> Duration {
    Duration::from_secs(span.as_secs().saturating_add(u64::from(span.subsec_millis() > 0)))
}

pub(crate) fn rounded_down(span: Duration) -> Duration {
    Duration::from_secs(span.as_secs())
}
