//! Finds where a queue's dead letters go.

use backstop_driver::Result;

use super::Topology;
use super::names::{is_named_dead, own_dead_letter_queue, usual_dead_letter_queues};

#[derive(Clone, Debug)]
pub(crate) struct DeadLetterRoute {
    /// The queue that `backstop dlq` reads. If only the exchange is known, this is the name of no queue.
    pub(crate) queue: String,
    /// Parks go through this, where it is not certain which queue is behind it.
    pub(crate) exchange: Option<DeadLetterExchange>,
    /// Whether `queue` is known to be nothing but a stand-in for the exchange.
    pub(crate) is_unnamed: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DeadLetterExchange {
    pub(crate) name: String,
    /// None keeps each message's own.
    pub(crate) routing_key: Option<String>,
}

impl DeadLetterRoute {
    fn straight_to(queue: String) -> Self {
        Self { queue, exchange: None, is_unnamed: false }
    }
}

impl Topology {
    pub(super) async fn find_dead_letter_route(&self, source: &str) -> Result<DeadLetterRoute> {
        if let Some(named) = self.address.dead_letter_queue.as_ref().filter(|_| source == self.address.queue) {
            return Ok(DeadLetterRoute::straight_to(named.clone()));
        }
        let own = || DeadLetterRoute::straight_to(own_dead_letter_queue(source));
        let settings = self.settings(source).await?;
        let Some(exchange) = settings.text("dead-letter-exchange") else {
            let existing = self.first_fit(source, usual_dead_letter_queues(source)).await?;
            return Ok(existing.map_or_else(own, DeadLetterRoute::straight_to));
        };
        let routing_key = settings.text("dead-letter-routing-key");
        let bound = match &self.management {
            _ if exchange.is_empty() => Some(routing_key.into_iter().map(Into::into).collect()),
            Some(management) => management.destinations(exchange, routing_key).await,
            None => None,
        };
        let mut candidates: Vec<_> = usual_dead_letter_queues(source).collect();
        let namesakes = routing_key.map(Into::into).into_iter().chain([exchange.replace("dlx", "dlq")]);
        candidates.extend(namesakes.filter(|name: &String| is_named_dead(name)));
        match bound {
            Some(only) if only.len() <= 1 => {
                return Ok(self.first_fit(source, only).await?.map_or_else(own, DeadLetterRoute::straight_to));
            }
            Some(several) => {
                candidates.retain(|name| several.contains(name));
                candidates.extend(several.into_iter().filter(|name| routing_key.is_some() && is_named_dead(name)));
            }
            None => {}
        }
        let likely = self.first_fit(source, candidates).await?;
        Ok(DeadLetterRoute {
            is_unnamed: likely.is_none(),
            queue: likely.unwrap_or_else(|| format!("the exchange {exchange}, for {source}")),
            exchange: Some(DeadLetterExchange { name: exchange.into(), routing_key: routing_key.map(Into::into) }),
        })
    }

    /// The first that exists and keeps its messages. One that passes them on after a time is part of a retry loop.
    async fn first_fit(&self, source: &str, candidates: impl IntoIterator<Item = String>) -> Result<Option<String>> {
        for candidate in candidates {
            if candidate != source && self.count_if_there(&candidate).await?.is_some() {
                let settings = self.settings(&candidate).await?;
                if settings.limit("message-ttl").is_none() || settings.text("dead-letter-exchange").is_none() {
                    return Ok(Some(candidate));
                }
            }
        }
        Ok(None)
    }
}
