//! The operator's side: mend the fault, and send the dead letters back.

use std::sync::atomic::Ordering;

use backstop_engine::{CONTEXT_ATTRIBUTE, Content, Context, Delivery, Outgoing, State};
use tokio::time::sleep_until;

use super::World;

/// Waits out the outage, makes the poison succeed, and lets the faults strike again.
pub(super) async fn mend(world: &World) {
    if let Some(outage) = &world.scenario.outage {
        sleep_until(world.start + outage.end()).await;
    }
    world.mended.store(true, Ordering::Relaxed);
    world.dice.start_again();
}

/// Moves every dead letter to the queue, in order. Returns how many there were.
pub(super) fn send_back(world: &World) -> usize {
    let World { scenario, sqs, queue, dlq, ledger, .. } = world;
    let Some(dlq) = dlq else { return 0 };
    let letters = sqs.take(dlq, usize::MAX);
    for letter in &letters {
        let replay = replay_of(world, letter);
        let has_context = |content: &Content| content.attributes.contains_key(CONTEXT_ATTRIBUTE);
        // A message that SQS moved has kept its id. One that Backstop sent has it only in its context.
        let keeps_id = has_context(&replay.content) && (has_context(&letter.content) || letter.moved_from.is_some());
        ledger.lock().redriven(scenario, letter.content.clone(), keeps_id);
        sqs.put(queue, replay).expect("the queue took it before");
        sqs.remove(dlq, &letter.receipt).expect("the receipt is new");
    }
    letters.len()
}

/// A replay keeps its first id in its context, where there is room for one.
fn replay_of(world: &World, letter: &Delivery) -> Outgoing {
    let queue = &world.scenario.queue;
    let mut content = letter.content.clone();
    let (id, redrives) = Context::take_from(&mut content).map_or((letter.id.clone(), 0), |old| (old.id, old.redrives));
    let at = world.sqs.clock().now();
    let context = Context { state: State::Redriven, id, at, redrives: redrives + 1, ..Context::default() };
    let content = context.attach_to(&content, &queue.limits()).unwrap_or(content);
    Outgoing { deduplication_id: queue.is_fifo().then(|| format!("replay-{}", letter.id)), ..content.into() }
}
