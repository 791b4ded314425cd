//! Lambda's side: it polls, invokes, and deletes what a response does not list.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{Arrival, Delivery};
use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::World;
use super::sandbox::Sandbox;
use crate::{Consumer, Instance, Response};

/// From a receive to its invocation.
const DISPATCH: Duration = Duration::from_millis(10);

/// Lambda starts with this many instances, and adds up to 300 a minute.
const FIRST_INSTANCES: u32 = 5;
const SCALING_STEP: Duration = Duration::from_millis(200);

struct Running {
    instance: Box<dyn Instance>,
    sandbox: Arc<Sandbox>,
    started_at: Instant,
}

/// Returns when every message has been sent and has left the queue.
pub(super) async fn run(world: &Arc<World>, consumer: &dyn Consumer, progress: &dyn Fn(u64)) {
    let World { scenario, sqs, queue, dice, .. } = &**world;
    let mut producing = pin!(world.produce().fuse());
    let first_instances =
        if scenario.fleet.scales { scenario.fleet.instances.min(FIRST_INSTANCES) } else { scenario.fleet.instances };
    let (mut instances, mut next_instance_at) = (first_instances, world.start + SCALING_STEP);
    let mut idle: VecDeque<Option<Running>> = (0..first_instances).map(|_| None).collect();
    let mut invocations = JoinSet::new();
    let mut duplicates: VecDeque<(Instant, Vec<Delivery>)> = VecDeque::new();
    while !(producing.is_terminated()
        && invocations.is_empty()
        && duplicates.is_empty()
        && sqs.depth(queue).total() == 0)
    {
        let next_duplicate = duplicates.front().map(|(due, _)| *due);
        let batch = tokio::select! {
            biased;
            () = &mut producing, if !producing.is_terminated() => continue,
            Some(ended) = invocations.join_next() => {
                let instance = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                if scenario.fleet.scales { idle.push_front(instance) } else { idle.push_back(instance) }
                let sample = world.sample();
                progress(sample.handled + sample.dead_letters);
                continue;
            }
            () = sleep_until(next_duplicate.unwrap_or(world.start)), if next_duplicate.is_some() && !idle.is_empty() => {
                duplicates.pop_front().map(|(_, batch)| batch).unwrap_or_default()
            }
            () = async { sleep_until(next_instance_at).await; sqs.ready(queue).await }, if idle.is_empty() && instances < scenario.fleet.instances => {
                idle.push_back(None);
                (instances, next_instance_at) = (instances + 1, Instant::now() + SCALING_STEP);
                continue;
            }
            () = sqs.ready(queue), if !idle.is_empty() => sqs.take(queue, scenario.fleet.batch_size),
        };
        world.ledger.lock().summary.sqs_requests += requests_for(batch.len());
        if batch.is_empty() || dice.strikes(dice.chaos.throttle) {
            continue;
        }
        if !scenario.queue.is_fifo() && dice.strikes(dice.chaos.duplicate) {
            let wait = dice.up_to(scenario.queue.visibility * 2) * dice.below(2) as u32;
            batch.iter().for_each(|delivery| world.ledger.lock().duplicated(scenario, delivery));
            duplicates.push_back((Instant::now() + wait, batch.clone()));
        }
        let warm = idle.pop_front().flatten().filter(|running| running.started_at.elapsed() < scenario.fleet.lifetime);
        invocations.spawn(invoke(warm.unwrap_or_else(|| start(world, consumer)), batch));
    }
}

fn requests_for(messages: usize) -> u64 {
    messages.div_ceil(backstop_sqs::LIMITS.batch_entries) as u64
}

fn start(world: &Arc<World>, consumer: &dyn Consumer) -> Running {
    let sandbox = Sandbox::new(world);
    let instance = consumer.start(sandbox.site(Arc::new(world.sqs.clone())));
    Running { instance, sandbox, started_at: Instant::now() }
}

/// Gives the instance back if it lives on.
async fn invoke(running: Running, batch: Vec<Delivery>) -> Option<Running> {
    let world = running.sandbox.world.clone();
    let World { scenario, sqs, queue, dice, ledger, .. } = &*world;
    sleep(DISPATCH).await;
    ledger.lock().summary.invocations += 1;
    let receipts: Vec<_> = batch.iter().map(|delivery| (delivery.id.clone(), delivery.receipt.clone())).collect();
    running.sandbox.take_in(&batch, Instant::now());
    let arrival = Arrival { queue: queue.clone(), fifo: scenario.queue.is_fifo(), deliveries: batch };
    let invocation = running.instance.invoke(arrival, sqs.clock().now() + scenario.fleet.timeout);
    let ending = tokio::select! {
        biased;
        () = dice.crashed() => None,
        answer = timeout(scenario.fleet.timeout, invocation) => Some(answer).filter(|_| !dice.upsets(dice.chaos.crash)),
    };
    let deletes_fail = dice.upsets(dice.chaos.sqs);
    running.sandbox.let_go_of_all(ending.is_none());
    match ending {
        Some(Ok(response)) => {
            if let Some(response) = response {
                ledger.lock().note(scenario, &response.report);
                if !deletes_fail {
                    acknowledge(&world, &receipts, &response);
                }
            }
            return Some(running).filter(|_| !dice.strikes(dice.chaos.churn));
        }
        Some(Err(_)) => ledger.lock().summary.audit.overruns += 1,
        None => ledger.lock().summary.audit.crashes += 1,
    }
    None
}

fn acknowledge(world: &World, receipts: &[(String, String)], response: &Response) {
    let failed: HashSet<&String> = response.failed.iter().collect();
    let done: Vec<_> = receipts.iter().filter(|(id, _)| !failed.contains(id)).collect();
    let mut ledger = world.ledger.lock();
    // An unknown id fails the whole batch.
    if done.len() + failed.len() == receipts.len() {
        ledger.summary.sqs_requests += requests_for(done.len());
        for (_, receipt) in done {
            // If the receipt has expired, the message comes again.
            let _ = world.sqs.remove(&world.queue, receipt);
        }
    }
}
