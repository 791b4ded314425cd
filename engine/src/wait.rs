//! How long a message waits.

use std::time::Duration;

use crate::{Action, Class, QueueInfo, Settings, Timestamp, Verdict, Wait};

/// How long a standard queue's receives and copies are stretched to last.
const STANDARD_HOLD_OUT: Duration = Duration::from_hours(48);

/// Most outages are over by then, so a queue with waits to spare spends them on recovering sooner from those.
const USUAL_OUTAGE: Duration = Duration::from_hours(6);

/// The share of its age for which a message is held, unless its waits are too few for that or many more.
const USUAL_GROWTH: f64 = 0.5;
const SLOWEST_GROWTH: f64 = 0.05;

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

/// How long to hold a message that has waited for `age`.
///
/// A short hold means a quick recovery, and spends a receive. So holds grow just fast enough for the
/// receives and copies that are left to outlast a long outage.
pub(crate) fn hold(
    age: Duration,
    waits_left: Option<u32>,
    queue: &QueueInfo,
    settings: &Settings,
    draw: f64,
) -> Duration {
    let guard = &settings.guard;
    let shortest = age.mul_f64(SLOWEST_GROWTH).max(guard.min_hold);
    let hold = match waits_left.filter(|waits| *waits > 0) {
        None if queue.wait == Wait::Hide => shortest,
        // Waiting in place costs nothing.
        None => shortest.min(guard.min_hold * 5),
        Some(waits) => {
            let start = age.max(guard.min_hold).max(Duration::from_millis(1));
            let hold_out = if queue.fifo { guard.fifo_hold_out.max(queue.patience()) } else { STANDARD_HOLD_OUT };
            let (goal, kept_back) =
                if age < USUAL_OUTAGE / 2 { (USUAL_OUTAGE, 10) } else { (STANDARD_HOLD_OUT * 2, 7) };
            let has_waits_to_spare = waits > kept_back && start < goal;
            let paced = if has_waits_to_spare {
                growth(start, goal, waits - kept_back).min(USUAL_GROWTH)
            } else {
                USUAL_GROWTH
            };
            let needed = growth(start, hold_out, waits);
            let next_age = start.mul_f64(1.0 + if needed > USUAL_GROWTH { needed } else { paced });
            let later_waits = LONGEST_WAIT.min(settings.max_delay).saturating_mul(waits - 1);
            next_age.max(hold_out.saturating_sub(later_waits)).saturating_sub(age).max(shortest)
        }
    };
    jittered(hold, settings, draw)
}

/// By what share each of `waits` must add to a message's age, to take it from `start` to `goal`.
fn growth(start: Duration, goal: Duration, waits: u32) -> f64 {
    goal.div_duration_f64(start).powf(1.0 / f64::from(waits)) - 1.0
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
