//! What the driver keeps about each queue between batches.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use backstop_engine::{Limits, QueueInfo, Settings, Timestamp, Tracker};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Parts;
use super::fleet_guard::Turns;
use crate::error::within;
use crate::{Error, Result};

const FRESH_FOR: Duration = Duration::from_mins(1);
const FIRST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct QueueState {
    pub(super) id: Arc<str>,
    pub(super) tracker: Mutex<Tracker>,
    pub(super) low_max_receives_logged: AtomicBool,
    /// Held during an exchange with the fleet's guard.
    pub(super) turns: tokio::sync::Mutex<Turns>,
    latest: Mutex<Description>,
    /// Held while the queue is asked, so that it is asked once.
    schedule: tokio::sync::Mutex<Schedule>,
}

#[derive(Clone)]
pub(super) struct Description {
    pub(super) source: Result<Arc<QueueInfo>>,
    pub(super) dead_letter_limits: Limits,
}

#[derive(Default)]
struct Schedule {
    next_at: Timestamp,
    /// It grows while the queue is out of reach, since each try may cost a time-out.
    pause_after_failure: Duration,
}

impl QueueState {
    pub(super) fn new(id: Arc<str>, settings: &Settings, limits: Limits) -> Self {
        let unasked = Error::Unavailable(format!("there was no time to ask for the settings of {id}"));
        Self {
            id,
            tracker: Mutex::new(Tracker::new(settings)),
            low_max_receives_logged: AtomicBool::new(false),
            latest: Mutex::new(Description { source: Err(unasked), dead_letter_limits: limits }),
            turns: tokio::sync::Mutex::default(),
            schedule: tokio::sync::Mutex::default(),
        }
    }

    /// Reads the queue's settings if they are stale and `limit` allows, and tells the tracker.
    pub(super) async fn describe(&self, parts: &Parts, limit: Duration) -> Description {
        if !limit.is_zero() {
            timeout(limit, self.refresh(parts, limit)).await.ok();
        }
        let latest = self.latest();
        self.tracker.lock().described(latest.source.clone().map_err(|error| error.to_string()));
        latest
    }

    pub(super) fn latest(&self) -> Description {
        self.latest.lock().clone()
    }

    async fn refresh(&self, parts: &Parts, limit: Duration) {
        let mut schedule = self.schedule.lock().await;
        if parts.clock.now() < schedule.next_at {
            return;
        }
        match self.read(parts, limit).await {
            Ok(description) => {
                *self.latest.lock() = description;
                *schedule = Schedule { next_at: parts.clock.now() + FRESH_FOR, ..Schedule::default() };
            }
            Err(error) => {
                // Settings seldom change, so old ones beat none.
                if let Err(earlier) = &mut self.latest.lock().source {
                    *earlier = error;
                }
                schedule.pause_after_failure = (schedule.pause_after_failure * 2).clamp(FIRST_PAUSE, FRESH_FOR);
                schedule.next_at = parts.clock.now() + schedule.pause_after_failure;
            }
        }
    }

    async fn read(&self, parts: &Parts, limit: Duration) -> Result<Description> {
        let info = within(limit.mul_f64(0.6), &self.id, parts.broker.describe(&self.id)).await?;
        let (mut dead_letter_limits, mut depth) = (info.limits, None);
        // Reading the dead-letter queue is a permission that sending to it does not need.
        if let Some(name) = &info.dead_letters
            && let Ok(target) = within(limit.mul_f64(0.3), name, parts.broker.describe(name)).await
        {
            (dead_letter_limits, depth) = (target.limits, Some(target.depth.total()));
        }
        self.tracker.lock().saw_dead_letters(depth, parts.clock.now());
        Ok(Description { source: Ok(info.into()), dead_letter_limits })
    }
}
