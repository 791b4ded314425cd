//! Believes a source only if that queue really uses this dead-letter queue.

use std::collections::HashMap;
use std::sync::Arc;

use backstop_driver::Error as QueueError;
use backstop_engine::text::shorten;
use backstop_engine::{Content, Context, Limits};

use crate::{DeadLetters, Destination, Letter, Result};

/// Forged contexts must not be able to order look-ups without end.
const MOST_LOOK_UPS: usize = 2000;
const LONGEST_NAME: usize = 256;
/// More than any context takes once it has been trimmed as far as it goes.
const TRIMMED_CONTEXT_BYTES: usize = 2048;

/// A source, or why it is not believed.
pub(super) type Origin = Result<Arc<Destination>, String>;

#[derive(Default)]
pub(super) struct Origins {
    by_claim: HashMap<String, Origin>,
    /// Set once the queue's sources have been listed.
    only_source: Option<Option<Arc<Destination>>>,
}

impl Origins {
    /// Where `letter` came from. None if nothing says.
    pub(super) async fn of(&mut self, letter: &Letter, queue: &DeadLetters) -> Result<Option<Origin>> {
        if let Some(claim) = letter.source() {
            return self.verify(claim, queue).await.map(Some);
        }
        // One that could have named its source and did not was put here by something else.
        let had_no_room = |source: &Arc<Destination>| {
            [&source.info, &queue.info].iter().any(|info| lacks_room_for_context(letter.content(), &info.limits))
        };
        Ok(self.only_source(queue).await?.filter(had_no_room).map(Ok))
    }

    async fn only_source(&mut self, queue: &DeadLetters) -> Result<Option<Arc<Destination>>> {
        if let Some(known) = &self.only_source {
            return Ok(known.clone());
        }
        let only = match queue.service.broker.sources(&queue.info.id).await.as_deref() {
            Ok([source]) => look_up(source, queue).await?.ok(),
            Err(error @ QueueError::Unavailable(_)) => return Err(error.clone().into()),
            _ => None,
        };
        Ok(self.only_source.insert(only).clone())
    }

    async fn verify(&mut self, claim: &str, queue: &DeadLetters) -> Result<Origin> {
        if let Some(known) = self.by_claim.get(claim) {
            return Ok(known.clone());
        }
        // SQS keeps a queue and its dead-letter queue in one account and region.
        let place = |id: &'_ str| id.rsplit_once(':').map(|(place, _)| place.to_owned());
        if place(claim) != place(&queue.info.id) || claim.len() > LONGEST_NAME {
            let mut claim = claim.to_owned();
            shorten(&mut claim, LONGEST_NAME);
            return Ok(Err(format!("{claim} is in another account, region or file")));
        }
        if self.by_claim.len() >= MOST_LOOK_UPS {
            return Ok(Err(format!("more than {MOST_LOOK_UPS} sources are named")));
        }
        let origin = look_up(claim, queue).await?;
        self.by_claim.insert(claim.to_owned(), origin.clone());
        Ok(origin)
    }

    /// The sources that have been believed.
    pub(super) fn believed(&self) -> impl Iterator<Item = &Destination> {
        self.by_claim.values().filter_map(|origin| origin.as_deref().ok())
    }
}

async fn look_up(name: &str, queue: &DeadLetters) -> Result<Origin> {
    Ok(match queue.service.broker.describe(name).await.map(|info| Destination::new(queue.service.clone(), info)) {
        Ok(source) if source.is_source_of(queue) => Ok(Arc::new(source)),
        Ok(_) => Err(format!("{name} does not use this dead-letter queue")),
        Err(QueueError::NotFound(_)) => Err(format!("{name} does not exist")),
        Err(error @ QueueError::Unavailable(_)) => return Err(error.into()),
        Err(error) => Err(error.to_string()),
    })
}

fn lacks_room_for_context(content: &Content, limits: &Limits) -> bool {
    let stand_in = Context { id: " ".repeat(TRIMMED_CONTEXT_BYTES), ..Context::default() };
    stand_in.attach_to(content, limits).is_none()
}
