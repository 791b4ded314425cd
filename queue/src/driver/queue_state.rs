//! What the driver keeps about each queue between batches.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use backstop_engine::{Limits, QueueInfo, Settings, Timestamp, Tracker};
use parking_lot::Mutex;

use super::Parts;
use crate::error::within;
use crate::{Error, Result};

const FRESH_FOR: Duration = Duration::from_mins(1);
const FAILURE_FRESH_FOR: Duration = Duration::from_secs(1);

pub(super) struct QueueState {
    pub(super) id: Arc<str>,
    pub(super) tracker: Mutex<Tracker>,
    pub(super) low_max_receives_logged: AtomicBool,
    description: tokio::sync::Mutex<Option<(Arc<Description>, Timestamp)>>,
}

pub(super) struct Description {
    pub(super) source: Result<QueueInfo>,
    pub(super) dead_letter_limits: Limits,
}

impl QueueState {
    pub(super) fn new(id: Arc<str>, settings: &Settings) -> Self {
        Self {
            id,
            tracker: Mutex::new(Tracker::new(settings)),
            low_max_receives_logged: AtomicBool::new(false),
            description: tokio::sync::Mutex::default(),
        }
    }

    pub(super) async fn describe(&self, parts: &Parts, limit: Duration) -> Arc<Description> {
        let unknown =
            |error: Error| Arc::new(Description { source: Err(error), dead_letter_limits: parts.broker.limits() });
        let refresh = async {
            let mut cached = self.description.lock().await;
            let known = match &*cached {
                Some((description, stale_at)) if parts.clock.now() < *stale_at => return Ok(description.clone()),
                known => known.as_ref().map(|(description, _)| description.clone()),
            };
            let (description, fresh_for) = match self.read(parts, limit / 2).await {
                Ok(description) => (Arc::new(description), FRESH_FOR),
                // Settings seldom change, so old ones beat none.
                Err(error) => {
                    (known.filter(|known| known.source.is_ok()).unwrap_or_else(|| unknown(error)), FAILURE_FRESH_FOR)
                }
            };
            *cached = Some((description.clone(), parts.clock.now() + fresh_for));
            Ok(description)
        };
        within(limit, &self.id, refresh).await.unwrap_or_else(unknown)
    }

    async fn read(&self, parts: &Parts, limit: Duration) -> Result<Description> {
        let info = within(limit, &self.id, parts.broker.describe(&self.id)).await?;
        let mut dead_letter_limits = info.limits;
        // Reading the dead-letter queue is a permission that sending to it does not need.
        if let Some(redrive) = &info.redrive
            && let Ok(target) = within(limit / 2, &redrive.target, parts.broker.describe(&redrive.target)).await
        {
            dead_letter_limits = target.limits;
        }
        Ok(Description { source: Ok(info), dead_letter_limits })
    }
}
