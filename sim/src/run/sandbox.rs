//! One instance as the simulation sees it: the messages in its hands, and the scenario's handler.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use backstop_driver::{Broker, Handler};
use backstop_engine::{Delivery, Failure, Job, Message, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::World;
use super::ledger::Visit;
use crate::Site;

pub(super) struct Sandbox {
    pub(super) world: Arc<World>,
    pub(super) traces: Mutex<Traces>,
}

/// What the instance has done since its hands were last empty.
#[derive(Default)]
pub(super) struct Traces {
    pub(super) in_hand: Vec<InHand>,
    succeeded: Vec<u32>,
    /// Successes that reached the state store.
    pub(super) records: usize,
    pub(super) store_failed_at: Option<Instant>,
}

pub(super) struct InHand {
    pub(super) number: u32,
    pub(super) sequence: Option<String>,
    receipt: String,
    pub(super) first_id: String,
    since: Instant,
}

#[async_trait]
impl Handler for Sandbox {
    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(jobs.len());
        for job in jobs {
            results.push(self.work(&job.message.delivery).await);
        }
        results
    }
}

impl Sandbox {
    pub(super) fn new(world: &Arc<World>) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), traces: Mutex::default() })
    }

    pub(super) fn site(self: &Arc<Self>, broker: Arc<dyn Broker>) -> Site {
        let World { scenario, sqs, dice, .. } = &*self.world;
        let shares_guard = scenario.fleet.state_table;
        Site {
            broker,
            store: self.clone(),
            shares_guard,
            clock: sqs.clock(),
            handler: self.clone(),
            seed: dice.below(u64::MAX),
        }
    }

    pub(super) fn take_in(&self, deliveries: &[Delivery], since: Instant) {
        let World { scenario, queue, .. } = &*self.world;
        self.traces.lock().in_hand.extend(deliveries.iter().filter_map(|delivery| {
            let number = scenario.number_in(&delivery.content.body)?;
            let first_id = Message::open(queue.clone(), delivery.clone()).id().to_owned();
            Some(InHand {
                number,
                sequence: delivery.sequence.clone(),
                receipt: delivery.receipt.clone(),
                first_id,
                since,
            })
        }));
    }

    pub(super) fn let_go_of_all(&self, crashed: bool) {
        self.let_go(|_| true, crashed);
    }

    /// Tells the ledger what the chosen receipts' messages met while they were here.
    pub(super) fn let_go(&self, chosen: impl Fn(&str) -> bool, crashed: bool) {
        let mut traces = self.traces.lock();
        let leaving: Vec<_> = traces.in_hand.extract_if(.., |held| chosen(&held.receipt)).collect();
        for InHand { number, since, .. } in leaving {
            let store_failed = traces.store_failed_at >= Some(since);
            let unrecorded = (crashed || store_failed)
                && traces.records < traces.succeeded.len()
                && traces.succeeded.contains(&number);
            let upset = self.world.dice.upset_since(since);
            self.world.ledger.lock().visited(number, Visit { store_failed, unrecorded, upset });
        }
        if traces.in_hand.is_empty() {
            *traces = Traces::default();
        }
    }

    async fn work(&self, delivery: &Delivery) -> Result<(), Failure> {
        let World { scenario, dice, ledger, start, mended, .. } = &*self.world;
        let body = &delivery.content.body;
        let number = scenario.number_in(body).ok_or_else(|| Failure::new("UnknownMessage", "the body was changed"))?;
        let outage = scenario.outage.as_ref().filter(|outage| (outage.start..outage.end()).contains(&start.elapsed()));
        let call = ledger.lock().called(number, outage.is_some());
        dice.before_call();
        sleep(scenario.traffic.handler_time).await;
        if dice.strikes(dice.chaos.handler) {
            match dice.below(3) {
                // Unlike `panic!`, this prints nothing.
                0 => std::panic::resume_unwind(Box::new("a simulated panic")),
                1 => pending().await,
                _ => sleep(dice.up_to(scenario.fleet.timeout)).await,
            }
        }
        if scenario.is_poison(number) && !mended.load(Ordering::Relaxed) {
            return Err(scenario.traffic.poison_failure.clone());
        }
        if let Some(outage) = outage.filter(|outage| scenario.is_hit_by(outage, number)) {
            return Err(outage.failure.clone());
        }
        if scenario.is_flaky(number, call) {
            return Err(Failure::new("TimeoutError", "timed out"));
        }
        ledger.lock().succeeded(scenario, number, &delivery.id, start.elapsed());
        self.traces.lock().succeeded.push(number);
        Ok(())
    }
}
