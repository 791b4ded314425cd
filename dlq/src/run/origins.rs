//! Believes a source only if that queue really uses this dead-letter queue.

use std::collections::HashMap;
use std::sync::Arc;

use backstop_engine::text::shorten;
use backstop_queue::Error as QueueError;

use crate::{DeadLetters, Destination, Result};

/// Forged contexts must not be able to order look-ups without end.
const MOST_LOOK_UPS: usize = 2000;
const LONGEST_NAME: usize = 256;

/// A source, or why it is not believed.
pub(super) type Origin = Result<Arc<Destination>, String>;

#[derive(Default)]
pub(super) struct Origins(HashMap<String, Origin>);

impl Origins {
    pub(super) async fn verify(&mut self, claim: &str, queue: &DeadLetters) -> Result<Origin> {
        if let Some(known) = self.0.get(claim) {
            return Ok(known.clone());
        }
        // SQS keeps a queue and its dead-letter queue in one account and region.
        let place = |id: &'_ str| id.rsplit_once(':').map(|(place, _)| place.to_owned());
        let elsewhere = queue.service.file.is_none() && place(claim) != place(&queue.info.id);
        if elsewhere || claim.len() > LONGEST_NAME {
            let mut claim = claim.to_owned();
            shorten(&mut claim, LONGEST_NAME);
            return Ok(Err(format!("{claim} is not a queue of this account and region")));
        }
        if self.0.len() >= MOST_LOOK_UPS {
            return Ok(Err(format!("more than {MOST_LOOK_UPS} sources are named")));
        }
        let origin = match queue.service.broker.describe(claim).await {
            Ok(info)
                if info.id != queue.info.id && info.redrive.as_ref().is_some_and(|to| to.target == queue.info.id) =>
            {
                Ok(Arc::new(Destination::new(queue.service.clone(), info)))
            }
            Ok(_) => Err(format!("{claim} does not use this dead-letter queue")),
            Err(QueueError::NotFound(_)) => Err(format!("{claim} does not exist")),
            Err(error @ QueueError::Unavailable(_)) => return Err(error.into()),
            Err(error) => Err(error.to_string()),
        };
        self.0.insert(claim.to_owned(), origin.clone());
        Ok(origin)
    }

    /// The sources that have been believed.
    pub(super) fn believed(&self) -> impl Iterator<Item = &Destination> {
        self.0.values().filter_map(|origin| origin.as_deref().ok())
    }
}
