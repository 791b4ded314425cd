//! Publishes a batch as the service takes it: one request for each ordering key.

use std::collections::BTreeMap;

use backstop_driver::{Error, Result};
use futures_util::{FutureExt, StreamExt, stream};

use crate::api::{Api, Message};
use crate::name::Name;

const REQUESTS_IN_FLIGHT: usize = 16;

/// Gives each message's id. One that could not be encoded is refused alone, with the reason that it holds.
pub(crate) async fn publish(api: &Api, topic: &Name, messages: &[Result<Message, String>]) -> Vec<Result<String>> {
    let mut results = BTreeMap::new();
    let mut by_key: BTreeMap<&str, (Vec<usize>, Vec<&Message>)> = BTreeMap::new();
    for (place, message) in messages.iter().enumerate() {
        match message {
            Ok(message) => by_key.entry(&message.ordering_key).or_default().extend([(place, message)]),
            Err(why) => drop(results.insert(place, Err(Error::Invalid(format!("Pub/Sub would refuse it: {why}"))))),
        }
    }
    let request =
        |(places, messages): (_, Vec<_>)| async move { (places, api.publish(topic, &messages).await) }.boxed();
    let requests: Vec<_> = by_key.into_values().map(request).collect();
    let mut answers = stream::iter(requests).buffer_unordered(REQUESTS_IN_FLIGHT);
    while let Some((places, answer)) = answers.next().await {
        match answer {
            Ok(ids) => results.extend(places.into_iter().zip(ids.into_iter().map(Ok))),
            Err(error) => results.extend(places.into_iter().map(|place| (place, Err(error.clone())))),
        }
    }
    results.into_values().collect()
}
