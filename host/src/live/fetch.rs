//! Fetching in a process that may be frozen at any moment.
//!
//! Timers run on while Lambda has a process frozen, so a healthy request can wake to find that it has timed out.

use std::time::Duration;

use backstop_driver::{Clock, Error};
use backstop_engine::Timestamp;
use tokio::time::sleep;

use crate::{LoadError, Location};

/// How long a fetch may take, not counting the time for which it is frozen.
const TIMEOUT: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(20);
/// A tick that takes this long was frozen.
const FREEZE: Duration = Duration::from_millis(200);
/// After a freeze of this length, the connection may be dead and the answer out of date.
const LONG_FREEZE: Duration = Duration::from_secs(15);

/// Calls `attempt` until it has an outcome that no freeze can have caused. Also gives when the last call began.
pub(super) async fn despite_freezes<T, F: Future<Output = Result<T, LoadError>>>(
    clock: &Clock,
    location: &Location,
    attempt: impl Fn() -> F,
) -> (Timestamp, Result<T, LoadError>) {
    let mut awake = Duration::ZERO;
    loop {
        let began = clock.now();
        let mut attempt = std::pin::pin!(attempt());
        let (mut ticked_at, mut was_frozen) = (began, false);
        while awake < TIMEOUT {
            let outcome = tokio::select! {
                outcome = &mut attempt => Some(outcome),
                () = sleep(TICK) => None,
            };
            let now = clock.now();
            let gap = now.since(std::mem::replace(&mut ticked_at, now));
            if gap >= FREEZE {
                was_frozen = true;
            } else if outcome.is_none() {
                awake += TICK;
            }
            match outcome {
                _ if gap >= LONG_FREEZE => break,
                Some(Err(LoadError::Store(Error::Unavailable(_)))) if was_frozen => break,
                Some(outcome) => return (began, outcome),
                None => {}
            }
        }
        if awake >= TIMEOUT {
            return (began, Err(Error::Unavailable(format!("{location} gave no answer in {TIMEOUT:?}")).into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    /// Fetches from a store whose first `failures` calls each take a second, are frozen for `freeze_ms`, and time out.
    /// Gives the number of the call that succeeded.
    async fn fetch(failures: u64, freeze_ms: u64) -> Result<u64, LoadError> {
        let (now, calls) = (Arc::new(AtomicU64::new(0)), AtomicU64::new(0));
        let hands = now.clone();
        let clock = Clock::new(move || Timestamp::from_millis(hands.load(Relaxed)));
        let attempt = || async {
            let call = calls.fetch_add(1, Relaxed) + 1;
            if call > failures {
                return Ok(call);
            }
            sleep(Duration::from_secs(1)).await;
            now.fetch_add(freeze_ms, Relaxed);
            Err(Error::Unavailable("timed out".into()).into())
        };
        despite_freezes(&clock, &Location::File("policy.wasm".into()), attempt).await.1
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_is_forgiven_after_a_freeze_of_any_length() {
        for freeze_ms in [300, 1_000, 3_100, 17_000, 3_600_000] {
            assert_eq!(fetch(2, freeze_ms).await, Ok(3));
        }
        assert_eq!(fetch(1, 0).await.unwrap_err().to_string(), "timed out");
    }

    #[tokio::test(start_paused = true)]
    async fn freezes_do_not_hide_a_store_that_is_down() {
        assert_eq!(fetch(100, 1_000).await.unwrap_err().to_string(), "policy.wasm gave no answer in 15s");
    }
}
