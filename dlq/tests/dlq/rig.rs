//! A queue, its dead-letter queue and a real consumer.

use std::sync::Arc;
use std::time::Duration;

use backstop_dlq::{DeadLetters, Filter, Journals, Plan, Redrive, RunReport, Service};
use backstop_driver::{Allowance, Clock, Driver};
use backstop_embedded::Embedded;
use backstop_engine::{
    Arrival, Class, Content, Context, Failure, Job, Message, Order, Outgoing, Reason, Settings, Timestamp,
};
use backstop_host::{Policy, STOCK_WASM, with_settings};
use backstop_sim::Sqs;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::components::repairing_with;

pub(crate) const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);

pub(crate) struct Rig {
    pub(crate) sqs: Sqs,
    pub(crate) queue: String,
    pub(crate) dlq: String,
    pub(crate) folder: TempDir,
    pub(crate) consumer: Consumer,
}

/// Fails, for good, the bodies that hold its `poison`.
#[derive(Clone)]
pub(crate) struct Consumer {
    sqs: Sqs,
    queue: String,
    driver: Driver,
    pub(crate) store: Embedded,
    poison: Arc<Mutex<Option<&'static str>>>,
    handled: Arc<Mutex<Vec<Arc<Message>>>>,
}

impl Rig {
    pub(crate) fn new(name: &str) -> Self {
        Self::ordered(name, Order::Continue)
    }

    pub(crate) fn ordered(name: &str, order: Order) -> Self {
        let sqs = Sqs::new(Clock::virtual_from(START));
        let (queue, dlq) = sqs.create_with_dlq(name, 5);
        let mut settings = Settings::default();
        (settings.order, settings.guard.enabled) = (order, false);
        let store = Embedded::in_memory().unwrap();
        let policy = policy("[[rule]]\nname = 'poison'\nerror-type = 'Poison'\nclass = 'permanent'");
        let driver = Driver::builder(Arc::new(sqs.clone()), Arc::new(policy)).settings(settings);
        let driver = driver.clock(sqs.clock()).store(Arc::new(store.clone())).build();
        let (poison, handled) = Default::default();
        let consumer = Consumer { sqs: sqs.clone(), queue: queue.clone(), driver, store, poison, handled };
        Self { sqs, queue, dlq, folder: TempDir::new().unwrap(), consumer }
    }

    pub(crate) fn service(&self) -> Service {
        Service::new(Arc::new(self.sqs.clone()), self.sqs.clock())
    }

    pub(crate) async fn open(&self) -> DeadLetters {
        DeadLetters::open(self.service(), &self.queue).await.unwrap()
    }

    pub(crate) fn journals(&self) -> Journals {
        Journals::new(self.folder.path().join("journals"))
    }

    /// Runs a plan, a moment from now, and checks that it leaves nothing hidden.
    pub(crate) async fn run(&self, plan: &Plan) -> RunReport {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let report = self.open().await.run(plan, &self.journals(), |_| {}).await.unwrap();
        assert_eq!(self.sqs.depth(&self.dlq).hidden, 0);
        report
    }

    /// Sends to `queue`. On FIFO, the body's first letter is its group.
    pub(crate) fn put(&self, queue: &str, content: Content) {
        let fifo = queue.ends_with(".fifo");
        let group = content.group.clone().or(fifo.then(|| content.body[..1].to_owned()));
        let deduplication_id = fifo.then(|| self.sqs.tally(queue).sent.to_string());
        self.sqs.put(queue, Outgoing { deduplication_id, ..Content { group, ..content }.into() }).unwrap();
    }

    pub(crate) fn produce(&self, bodies: &[&str]) {
        bodies.iter().for_each(|body| self.put(&self.queue, Content::new(*body)));
    }

    /// The context that Backstop would give a permanent failure, such as `KeyError: no price`.
    pub(crate) fn context(&self, error: &str) -> Context {
        let (error_type, message) = error.split_once(": ").unwrap_or((error, ""));
        Context {
            id: format!("first-{}", self.sqs.tally(&self.dlq).sent),
            source: self.queue.clone(),
            at: self.sqs.clock().now(),
            sent_at: Some(self.sqs.clock().now()),
            reason: Some(Reason::Permanent),
            class: Class::Permanent,
            rule: error_type.to_lowercase(),
            error: Some(Failure::new(error_type, message)),
            ..Context::default()
        }
    }

    pub(crate) fn park_with(&self, content: &Content, context: &Context) {
        self.put(&self.dlq, context.attach_to(content, &backstop_sqs::LIMITS).unwrap());
    }

    pub(crate) fn park(&self, body: &str, error: &str) {
        self.park_with(&Content::new(body), &self.context(error));
    }

    /// Parks the bodies `PREFIX0`, `PREFIX1` and so on, and returns them.
    pub(crate) fn park_many(&self, prefix: &str, count: usize, error: &str) -> Vec<String> {
        let bodies: Vec<_> = (0..count).map(|number| format!("{prefix}{number}")).collect();
        bodies.iter().for_each(|body| self.park(body, error));
        bodies
    }

    /// Has SQS itself move everything on the queue.
    pub(crate) fn exhaust_receives(&self) {
        while self.sqs.depth(&self.queue).total() > 0 {
            self.sqs.take(&self.queue, usize::MAX);
            self.sqs.skip(Duration::from_secs(30));
        }
    }

    pub(crate) fn replayed(&self) -> Vec<String> {
        self.sqs.bodies(&self.queue)
    }

    pub(crate) fn dead(&self) -> Vec<String> {
        self.sqs.bodies(&self.dlq)
    }
}

impl Consumer {
    pub(crate) fn fail(&self, poison: Option<&'static str>) {
        *self.poison.lock() = poison;
    }

    pub(crate) fn handled(&self) -> Vec<Arc<Message>> {
        self.handled.lock().clone()
    }

    pub(crate) fn handled_bodies(&self) -> Vec<String> {
        self.handled().iter().map(|message| message.body().into()).collect()
    }

    pub(crate) async fn drain(&self) {
        while let deliveries @ [_, ..] = &self.sqs.take(&self.queue, 10)[..] {
            let (poison, handled) = (*self.poison.lock(), self.handled.clone());
            let handler = move |job: Job| {
                let fails = poison.is_some_and(|poison| job.message.body().contains(poison));
                handled.lock().extend((!fails).then_some(job.message));
                async move { if fails { Err(Failure::new("Poison", "no")) } else { Ok(()) } }
            };
            let (queue, fifo) = (self.queue.as_str().into(), self.queue.ends_with(".fifo"));
            let arrival = Arrival { queue, fifo, deliveries: deliveries.to_vec() };
            let limit = Duration::from_secs(30);
            let report = self.driver.process(arrival, Arc::new(handler), Allowance::Lease(limit)).await;
            self.driver.acknowledge(&self.queue, &report, limit).await;
        }
    }

    /// Drains the queue again and again, with `pause` before each time.
    pub(crate) fn spawn(&self, pause: Duration) -> JoinHandle<()> {
        let consumer = self.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(pause).await;
                consumer.drain().await;
            }
        })
    }
}

pub(crate) fn policy(rules: &str) -> Policy {
    Policy::load(&with_settings(STOCK_WASM, &backstop_rules::compile(rules).unwrap()).unwrap()).unwrap()
}

/// Replays everything with `body` in place of its own.
pub(crate) fn repairing(body: &str) -> Plan {
    Plan { policy: Some(Policy::load(&repairing_with(body, body.len())).unwrap()), ..Plan::default() }
}

pub(crate) fn by_error(text: &str) -> Filter {
    Filter { errors: vec![text.into()], ..Filter::default() }
}

pub(crate) fn choosing(text: &str) -> Plan {
    Plan { filter: by_error(text), ..Plan::default() }
}

pub(crate) fn redrive(change: impl FnOnce(&mut Redrive)) -> Plan {
    let mut redrive = Redrive::default();
    change(&mut redrive);
    Plan { task: redrive.into(), ..Plan::default() }
}

pub(crate) fn sorted(mut bodies: Vec<String>) -> Vec<String> {
    bodies.sort();
    bodies
}
