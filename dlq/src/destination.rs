//! A queue to send to, in an order that survives failures.

use std::collections::{HashMap, HashSet};

use backstop_driver::Bulk;
use backstop_engine::{Content, Outgoing, QueueInfo};

use crate::queue::CALL_LIMIT;
use crate::retry::persistently;
use crate::{DeadLetters, Result, Service};

/// A queue that takes replayed messages.
#[derive(Clone)]
pub struct Destination {
    service: Service,
    pub(crate) info: QueueInfo,
    pub(crate) address: String,
    route: Route,
}

/// Whom a message reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    OwnConsumer,
    AllConsumers,
}

impl Destination {
    /// Opens a queue.
    pub async fn open(service: impl Into<Service>, queue: &str) -> Result<Self> {
        let service = service.into();
        let info = service.broker.describe(queue).await?;
        Ok(Self::for_replays(service, info).await?)
    }

    pub(crate) async fn for_replays(service: Service, info: QueueInfo) -> backstop_driver::Result<Self> {
        let is_private = service.broker.requeue_is_private(&info.id).await?;
        let route = if is_private { Route::OwnConsumer } else { Route::AllConsumers };
        Ok(Self { route, ..Self::as_producer(service, info) })
    }

    pub(crate) fn as_producer(service: Service, info: QueueInfo) -> Self {
        Self { address: service.address(&info), service, info, route: Route::AllConsumers }
    }

    /// Whether consumers other than the one that failed would get what is sent.
    pub(crate) fn reaches_others(&self) -> bool {
        self.route == Route::AllConsumers
    }

    /// Whether its redrive policy names `queue`.
    pub(crate) fn is_source_of(&self, queue: &DeadLetters) -> bool {
        let target = self.info.dead_letters.as_ref().map(|id| self.service.broker.address(id));
        self.address != queue.address() && target == Some(queue.address())
    }

    /// Says why the queue would refuse `content`.
    pub(crate) fn check(&self, content: &Content) -> Result<(), String> {
        if self.info.fifo && self.service.broker.needs_groups() && content.group.is_none() {
            return Err("it has no group, which a FIFO queue needs".into());
        }
        self.info.limits.check(content)
    }

    /// Sends [checked](Self::check) messages. The result is None for one that was not sent,
    /// because an earlier one of its FIFO group failed.
    pub(crate) async fn send(&self, messages: Vec<Outgoing>) -> Vec<Option<backstop_driver::Result<()>>> {
        let mut results = vec![None; messages.len()];
        // Where one entry of a request can fail while the next succeeds, it takes only one of each group.
        let in_turns = self.info.fifo && self.service.broker.sends_can_partly_fail();
        let mut rounds: Vec<Vec<(usize, Outgoing)>> = Vec::new();
        let mut turns = HashMap::new();
        for (place, message) in messages.into_iter().enumerate() {
            let turn = match in_turns && message.content.group.is_some() {
                true => *turns.entry(message.content.group.clone()).and_modify(|turn| *turn += 1).or_insert(0),
                false => 0,
            };
            rounds.resize_with(rounds.len().max(turn + 1), Vec::new);
            rounds[turn].push((place, message));
        }

        let mut failed = HashSet::new();
        for mut round in rounds {
            round.retain(|(_, message)| !failed.contains(&message.content.group));
            let (places, round): (Vec<_>, Vec<_>) =
                round.into_iter().map(|(place, message)| ((place, message.content.group.clone()), message)).unzip();
            let answers = persistently(round, |part| async move {
                let bulk = Bulk::new(&*self.service.broker, &self.info.id, CALL_LIMIT);
                match self.route {
                    Route::OwnConsumer => bulk.requeue(&part).await,
                    Route::AllConsumers => bulk.send(&part).await,
                }
            });
            for ((place, group), answer) in places.into_iter().zip(answers.await) {
                if answer.is_err() {
                    failed.insert(group);
                }
                results[place] = Some(answer);
            }
        }
        results
    }
}
