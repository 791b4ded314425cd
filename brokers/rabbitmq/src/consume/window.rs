//! How many messages to prefetch: enough to keep a fast handler busy, and no hoard for a slow one.

use std::time::{Duration, Instant};

/// The window grows to what is finished in this time.
const PERIOD: Duration = Duration::from_millis(100);
/// After this long with no receive, as in an outage, nothing more is fetched for the handler.
const IDLE: Duration = Duration::from_secs(3);
const MOST_MESSAGES: usize = 2000;
const MOST_BYTES: usize = 64 << 20;

pub(super) struct Window {
    /// The prefetch of the present consumer, or 0 if there is none.
    size: usize,
    /// What the last receive asked for.
    asked: usize,
    asked_at: Instant,
    period_began: Instant,
    finished_in_period: usize,
    largest_message: usize,
}

impl Window {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { size: 0, asked: 0, asked_at: now, period_began: now, finished_in_period: 0, largest_message: 1 }
    }

    pub(super) fn ask(&mut self, messages: usize) {
        (self.asked, self.asked_at) = (messages, Instant::now());
    }

    pub(super) fn saw(&mut self, bytes: usize) {
        // A large message is forgotten by degrees.
        self.largest_message = bytes.max(self.largest_message - self.largest_message / 256);
    }

    pub(super) fn finished(&mut self) {
        self.finished_in_period += 1;
    }

    /// Gives up the present size, so that it is found afresh.
    pub(super) fn reset(&mut self) {
        self.asked = 0;
    }

    /// Whether it can grow no more, with this many messages unacknowledged.
    pub(super) fn is_spent(&self, unfinished: usize) -> bool {
        unfinished >= self.most()
    }

    /// Whether a receive that finds nothing needs another size.
    pub(super) fn is_in_the_way(&self, unfinished: usize) -> bool {
        self.size == 0 || unfinished >= self.size && self.size < self.most()
    }

    /// The size to have now. `is_dry` says that no message is due, and `is_awaited` that a receive is waiting.
    pub(super) fn next_size(&mut self, unfinished: usize, is_dry: bool, is_awaited: bool) -> usize {
        let mut size = self.size.min(self.most() * 2);
        let elapsed = self.period_began.elapsed();
        if elapsed >= PERIOD {
            let pace =
                (std::mem::take(&mut self.finished_in_period) as f64 * PERIOD.div_duration_f64(elapsed)) as usize;
            self.period_began = Instant::now();
            if size > 0 && pace > size {
                size = pace.next_power_of_two().min(self.most()).max(size);
            }
        }
        if size < self.size {
            size = self.most().div_ceil(2);
        }
        if is_dry && (self.size == 0 || is_awaited && self.is_in_the_way(unfinished)) {
            size = size.max(self.size * 2).max(self.asked).min(self.most());
        }
        if self.asked == 0 || !is_awaited && self.asked_at.elapsed() > IDLE {
            size = 0;
        }
        self.size = size;
        size
    }

    /// About the largest size, in steps that seldom change.
    pub(super) fn steady_most(&self) -> usize {
        1 << self.most().ilog2()
    }

    fn most(&self) -> usize {
        (MOST_BYTES / self.largest_message).clamp(16, MOST_MESSAGES)
    }
}
