//! Publishes, and says which messages a queue has confirmed that it holds.

use std::sync::Arc;

use backstop_driver::{Entries, Error, Result};
use futures_util::future::join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::Address;
use crate::connect::Link;
use crate::error::translate;

const MOST_CHANNELS: usize = 16;

#[derive(Clone)]
pub(crate) struct Publication<'a> {
    pub(crate) exchange: ShortString,
    pub(crate) routing_key: ShortString,
    pub(crate) body: &'a [u8],
    pub(crate) properties: BasicProperties,
}

/// It has its own connection, since RabbitMQ stops reading from one that publishes during a resource alarm.
pub(crate) struct Publisher {
    link: Link,
    idle: Mutex<Vec<Channel>>,
    turns: Semaphore,
}

impl Publisher {
    pub(crate) fn new(address: Arc<Address>) -> Self {
        Self { link: Link::new(address, "publisher"), idle: Mutex::default(), turns: Semaphore::new(MOST_CHANNELS) }
    }

    pub(crate) async fn close(&self) {
        self.link.close().await;
    }

    /// The size of the frame that a message's properties and headers must fit in.
    pub(crate) async fn frame_bytes(&self) -> Result<usize> {
        Ok(match self.link.connection().await?.configuration().frame_max() {
            0 => usize::MAX,
            bytes => bytes as usize,
        })
    }

    /// Publishes those that are `Ok`, in order. One that no queue took is [`Error::NotFound`].
    pub(crate) async fn publish(&self, prepared: Vec<Result<Publication<'_>>>) -> Result<Entries> {
        let ready: Vec<_> = prepared.iter().flatten().collect();
        let mut results = self.publish_together(&ready).await?;
        // One that is refused, as for its size, closes the channel on the others.
        if ready.len() > 1 && results.iter().any(|result| matches!(result, Err(Error::Invalid(_)))) {
            for (publication, result) in ready.iter().zip(&mut results).filter(|(_, result)| result.is_err()) {
                *result = self.publish_together(&[publication]).await.and_then(|mut alone| alone.remove(0));
            }
        }
        let mut results = results.into_iter();
        Ok(prepared.into_iter().map(|entry| entry.and_then(|_| results.next().expect("a result for each"))).collect())
    }

    /// The client cannot tell which message was returned, only that one was. So a call has a channel to
    /// itself, and a return counts against every message that had its routing key.
    async fn publish_together(&self, publications: &[&Publication<'_>]) -> Result<Entries> {
        let _turn = self.turns.acquire().await;
        let channel = self.take_channel().await?;
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let confirmations = join_all(publications.iter().map(async |publication| {
            let Publication { exchange, routing_key, body, properties } = Publication::clone(publication);
            channel.basic_publish(exchange, routing_key, mandatory, body, properties).await?.await
        }))
        .await;

        let was_returned = |publication: &Publication<'_>, confirmation: &Confirmation| match confirmation {
            Confirmation::Ack(Some(returned)) | Confirmation::Nack(Some(returned)) => {
                returned.routing_key == publication.routing_key
            }
            _ => false,
        };
        let with_returns: Vec<_> =
            confirmations.iter().flatten().filter(|confirmation| **confirmation != Confirmation::Ack(None)).collect();
        let judge = |(publication, confirmation): (&&Publication<'_>, &lapin::Result<Confirmation>)| {
            let key = &publication.routing_key;
            match confirmation {
                Err(error) => Err(translate(error.clone())),
                Ok(_) if with_returns.iter().any(|other| was_returned(publication, other)) => {
                    Err(Error::NotFound(format!("RabbitMQ has no queue for {key}")))
                }
                Ok(Confirmation::Ack(_)) => Ok(()),
                Ok(_) => Err(Error::Unavailable(format!("RabbitMQ did not take it: {key} may be full"))),
            }
        };
        let results = publications.iter().zip(&confirmations).map(judge).collect();
        if confirmations.iter().all(Result::is_ok) {
            self.idle.lock().push(channel);
        }
        Ok(results)
    }

    async fn take_channel(&self) -> Result<Channel> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|channel| channel.status().connected());
        if let Some(channel) = idle {
            return Ok(channel);
        }
        let channel = self.link.channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await.map_err(translate)?;
        Ok(channel)
    }
}
