//! A fleet of polling workers, each of which is started again when it stops or crashes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Broker, Entries, Hide, Receive, Report, Result, Sink, Source, Until, Worker};
use backstop_engine::{Delivery, Limits, Outgoing, QueueInfo};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::World;
use super::sandbox::Sandbox;
use crate::Backstop;

const RESTART: Duration = Duration::from_secs(1);
/// How long a worker lives at most, if churn picks it.
const SHORT_LIFE: Duration = Duration::from_mins(10);

/// Returns when every message has been sent and has left the queue, and the workers have stopped.
pub(super) async fn run(world: &Arc<World>, consumer: &Backstop) {
    let World { scenario, sqs, queue, .. } = &**world;
    let mut consumer = consumer.clone();
    consumer.settings.handler_timeout = Some(scenario.fleet.timeout);
    consumer.settings.concurrency = scenario.fleet.batch_size;

    let finished = watch::Sender::new(false);
    let finish = async {
        world.produce().await;
        sqs.emptied(queue).await;
        finished.send_replace(true);
    };
    let keep_one_running = async |_| {
        while !*finished.borrow() {
            live_one_life(world, &consumer, finished.subscribe()).await;
            sleep(RESTART).await;
        }
    };
    tokio::join!(biased; finish, join_all((0..scenario.fleet.instances).map(keep_one_running)));
}

async fn live_one_life(world: &Arc<World>, consumer: &Backstop, mut finished: watch::Receiver<bool>) {
    let World { scenario, sqs, queue, dice, ledger, .. } = &**world;
    let sandbox = Sandbox::new(world);
    let link = Arc::new(Link { sandbox: sandbox.clone(), found_nothing: Notify::new() });
    let site = sandbox.site(link.clone());
    let worker =
        Worker { driver: consumer.driver(&site), queue: sqs.info(queue), handler: site.handler, until: Until::Stopped };

    let lifetime = if dice.strikes(dice.chaos.churn) { dice.up_to(SHORT_LIFE) } else { scenario.fleet.lifetime };
    let stop = tokio::time::timeout(lifetime, finished.wait_for(|finished| *finished).map(drop)).map(drop).shared();
    let on_report = |report: &Report| {
        ledger.lock().note(scenario, report);
        let decided =
            |receipt: &str| report.decisions.iter().any(|decision| decision.message.delivery.receipt == receipt);
        sandbox.let_go(decided, false);
    };
    let mut running = pin!(worker.run(stop.clone(), on_report));
    let mut crash = pin!(dice.crashed());
    let crashed = loop {
        tokio::select! {
            biased;
            () = &mut crash => break true,
            // Days of empty polls would cost time and show nothing, so an idle worker is frozen.
            () = link.found_nothing.notified() => if sandbox.traces.lock().in_hand.is_empty() {
                tokio::select! {
                    biased;
                    () = stop.clone() => {}
                    () = sqs.ready(queue) => {}
                }
            },
            _ = &mut running => break false,
        }
    };
    ledger.lock().summary.audit.crashes += u64::from(crashed);
    sandbox.let_go_of_all(crashed);
}

/// One worker's connection to SQS.
struct Link {
    sandbox: Arc<Sandbox>,
    found_nothing: Notify,
}

#[async_trait]
impl Sink for Link {
    fn limits(&self) -> Limits {
        self.sandbox.world.sqs.limits()
    }

    async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        self.sandbox.world.sqs.describe(queue).await
    }

    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        self.sandbox.world.sqs.send(queue, messages).await
    }
}

#[async_trait]
impl Source for Link {
    /// As on SQS, a poll goes on when its caller has gone, and what it then takes has spent a receive.
    async fn receive(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        let (world, queue, started) = (self.sandbox.world.clone(), queue.to_owned(), Instant::now());
        let (answer, answered) = oneshot::channel();
        tokio::spawn(async move {
            if let Err(Ok(unheard)) = answer.send(world.sqs.receive(&queue, how).await)
                && !world.dice.upset_since(started)
            {
                world.ledger.lock().summary.audit.abandoned_receives += unheard.len() as u64;
            }
        });
        let deliveries = answered.await.expect("a poll always answers")?;
        self.sandbox.take_in(&deliveries, started);
        if deliveries.is_empty() {
            self.found_nothing.notify_one();
            yield_now().await;
        }
        Ok(deliveries)
    }

    async fn hide(&self, queue: &str, changes: &[&Hide]) -> Result<Entries> {
        self.sandbox.world.sqs.hide(queue, changes).await
    }

    async fn delete(&self, queue: &str, receipts: &[&String]) -> Result<Entries> {
        self.sandbox.world.sqs.delete(queue, receipts).await
    }
}

impl Broker for Link {}
