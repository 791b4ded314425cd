//! Tells whoever is about to redrive that the consumer is in an outage.

use std::time::Duration;

use backstop_dlq::{DeadLetters, queue_name};
use backstop_driver::terminal::printable;
use backstop_driver::vars_from_env;
use backstop_queue::Queue;
use futures_util::future::join_all;

/// A courtesy must not hold up a redrive, or fail it.
const LIMIT: Duration = Duration::from_secs(10);
const MOST_SOURCES: usize = 10;

/// `named` is where the replays will go, or else the dead-letter queue, whose sources they will go to.
pub(super) async fn warn(named: &Queue, dead_letters: &DeadLetters) {
    let warnings = async { join_all(consumers(named, dead_letters).await.iter().map(warning)).await };
    for warning in tokio::time::timeout(LIMIT, warnings).await.into_iter().flatten().flatten() {
        eprintln!("{warning}");
    }
}

async fn consumers(named: &Queue, dead_letters: &DeadLetters) -> Vec<Queue> {
    if named.info.id != dead_letters.info().id {
        return vec![named.clone()];
    }
    let mut queues = Vec::new();
    for source in named.broker.sources(&named.info.id).await.unwrap_or_default().iter().take(MOST_SOURCES) {
        if let Ok(info) = named.broker.describe(source).await {
            let mut queue = named.clone();
            queue.info = info;
            queues.push(queue);
        }
    }
    queues
}

async fn warning(consumer: &Queue) -> Option<String> {
    let health = consumer.health(&vars_from_env()).await.ok().filter(|health| health.is_troubled())?;
    let name = printable(queue_name(&consumer.info.id));
    Some(format!("warning: the consumer of {name} is in an outage, so replays may be held or fail again.\n{health}"))
}
