//! The rate limit: a bucket of tokens that holds a fraction of a second.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::DeadLetters;

/// Sends go in lots of about this much time, so that they fill their requests.
const LOT: Duration = Duration::from_millis(100);
/// How much lost time may be made up at once.
const CATCH_UP: Duration = Duration::from_millis(250);

pub(super) struct Pace {
    rate: f64,
    lot: f64,
    tokens: f64,
    filled_at: Instant,
}

impl Pace {
    pub(super) fn new(rate: f64) -> Self {
        let lot = (rate * LOT.as_secs_f64()).floor().max(1.0);
        Self { rate, lot, tokens: 1.0, filled_at: Instant::now() }
    }

    /// Waits until some of `wanted` messages may go, and says how many. None may once the work is cancelled.
    pub(super) async fn admit(&mut self, wanted: usize, queue: &DeadLetters) -> usize {
        while !queue.is_cancelled() {
            let earned = std::mem::replace(&mut self.filled_at, Instant::now()).elapsed().as_secs_f64() * self.rate;
            self.tokens = (self.tokens + earned).min(self.lot + self.rate * CATCH_UP.as_secs_f64());
            let lacking = self.lot.min(wanted as f64) - self.tokens;
            if lacking <= 0.0 {
                let admitted = wanted.min(self.tokens as usize);
                self.tokens -= admitted as f64;
                return admitted;
            }
            sleep(Duration::from_secs_f64((lacking / self.rate).clamp(0.001, LOT.as_secs_f64()))).await;
        }
        0
    }
}
