//! Draws a scenario's random faults.

use std::time::Duration;

use backstop_driver::Error;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::{Chaos, Fault, Scenario};

pub(super) struct Dice {
    pub(super) chaos: Chaos,
    calm_from: Mutex<Instant>,
    /// The latest crash, or fault of SQS or the store.
    last_upset: Mutex<Option<Instant>>,
    rng: Mutex<fastrand::Rng>,
    crash: Notify,
}

impl Dice {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let (chaos, rng) = (scenario.chaos.clone(), fastrand::Rng::with_seed(scenario.seed));
        let calm_from = Mutex::new(Instant::now() + chaos.until);
        Self { calm_from, last_upset: Mutex::default(), chaos, rng: rng.into(), crash: Notify::new() }
    }

    pub(super) fn start_again(&self) {
        *self.calm_from.lock() = Instant::now() + self.chaos.until;
    }

    pub(super) fn end(&self) {
        *self.calm_from.lock() = Instant::now();
    }

    /// [`strikes`](Self::strikes), for the faults that can make any consumer repeat a message.
    pub(super) fn upsets(&self, chance: f64) -> bool {
        let struck = self.strikes(chance);
        if struck {
            *self.last_upset.lock() = Some(Instant::now());
        }
        struck
    }

    pub(super) fn upset_since(&self, then: Instant) -> bool {
        *self.last_upset.lock() >= Some(then)
    }

    pub(super) fn strikes(&self, chance: f64) -> bool {
        chance > 0.0 && Instant::now() < *self.calm_from.lock() && self.rng.lock().f64() < chance
    }

    pub(super) fn below(&self, limit: u64) -> u64 {
        self.rng.lock().u64(..limit)
    }

    pub(super) fn up_to(&self, longest: Duration) -> Duration {
        longest.mul_f64(self.rng.lock().f64())
    }

    /// Marks the start of a call. Every call takes time, so a crash here comes before its effect.
    pub(super) fn before_call(&self) {
        if self.upsets(self.chaos.crash) {
            self.crash.notify_waiters();
        }
    }

    /// Ends when the instance that awaits it crashes. Some instances outlive each crash.
    pub(super) async fn crashed(&self) {
        self.crash.notified().await;
        while self.below(4) == 0 {
            self.crash.notified().await;
        }
    }

    pub(super) fn sqs_fault(&self) -> Option<Fault> {
        self.before_call();
        if !self.upsets(self.chaos.sqs) {
            return None;
        }
        let places = || (0..10).filter(|_| self.below(2) == 0).collect();
        Some(match self.below(9) {
            0 => Fault::denied(),
            1 => Fault::unavailable(),
            2 => Fault::Hang,
            3 => Fault::HangAfter,
            4 => Fault::DropAnswer,
            5 => Fault::FailEntries(places(), Error::Unavailable("InternalError".into())),
            6 => Fault::FailEntries(places(), Error::Invalid("InvalidParameterValue".into())),
            7 => Fault::Slow(self.up_to(Duration::from_secs(12))),
            _ => Fault::Resurrect,
        })
    }
}
