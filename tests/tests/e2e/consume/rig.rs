//! The Lambda adapter on the strict model of SQS, in virtual time.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Clock, Driver, Handler, Store};
use backstop_embedded::Embedded;
use backstop_engine::{
    Action, Case, Class, Content, Context, Failure, Job, Message, Outgoing, Policies, Settings, Timestamp, Verdict,
};
use backstop_host::Policy;
use backstop_lambda::adapter::{Adapter, Event, Invocation};
use backstop_sim::{QueueSpec, Sqs};
use backstop_tests::sqs_event;
use parking_lot::Mutex;

pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const MINUTE: Duration = Duration::from_mins(1);
pub(super) const HOUR: Duration = Duration::from_hours(1);

/// One queue, one instance and its handler. The handler goes by the start of the body:
/// `poison`, `flaky`, `odd`, `blip`, `panic`, `hang` or `slow`. Anything else succeeds.
pub(super) struct Rig {
    pub(super) sqs: Sqs,
    pub(super) queue: String,
    pub(super) dlq: String,
    pub(super) settings: Settings,
    pub(super) policy: Arc<dyn Policies>,
    pub(super) store: Arc<dyn Store>,
    pub(super) timeout: Duration,
    /// Makes every message succeed.
    pub(super) mended: bool,
    calls: Arc<Mutex<Vec<Arc<Message>>>>,
    instance: Option<Adapter>,
}

impl Rig {
    pub(super) fn new(queue: impl Into<QueueSpec>, max_receives: u32) -> Self {
        let sqs = Sqs::new(Clock::virtual_from(Timestamp::from_millis(1_800_000_000_000)));
        let (queue, dlq) = sqs.create_with_dlq(queue, max_receives);
        Self {
            sqs,
            queue,
            dlq,
            settings: Settings::default(),
            policy: Arc::new(Policy::stock().unwrap()),
            store: Arc::new(Embedded::in_memory().unwrap()),
            timeout: 20 * SECOND,
            mended: false,
            calls: Arc::default(),
            instance: None,
        }
    }

    /// Sends messages. On a FIFO queue, `poison a1` is in the group `a`.
    pub(super) fn put(&self, bodies: &[&str]) {
        for body in bodies {
            let group =
                body.rsplit(' ').next().filter(|_| self.queue.ends_with(".fifo")).map(|name| name[..1].to_owned());
            self.put_content(Content { group, ..Content::new(*body) });
        }
    }

    pub(super) fn put_content(&self, content: Content) -> String {
        let deduplication_id = self.queue.ends_with(".fifo").then(|| format!("{}", self.sqs.tally(&self.queue).sent));
        self.sqs.put(&self.queue, Outgoing { deduplication_id, ..content.into() }).unwrap()
    }

    /// The next invocation gets a new instance, which remembers nothing.
    pub(super) fn restart(&mut self) {
        self.instance = None;
    }

    /// Waits until something is visible.
    pub(super) async fn wait(&self) {
        tokio::time::sleep(self.sqs.ready_in(&self.queue).expect("the queue is empty")).await;
    }

    /// One invocation, as soon as there are messages. Returns the bodies that were reported as failed.
    pub(super) async fn step(&mut self) -> Vec<String> {
        self.wait().await;
        let (batch, clock) = (self.sqs.take(&self.queue, 10_000), self.sqs.clock());
        let handler = self.handler();
        let adapter = self.instance.get_or_insert_with(|| {
            let driver =
                Driver::builder(Arc::new(self.sqs.clone()), self.policy.clone()).settings(self.settings.clone());
            Adapter::offline(driver.clock(clock.clone()).store(self.store.clone()).build())
        });
        let event = Event::parse(sqs_event(&self.queue, &batch).to_string().as_bytes(), clock.now()).unwrap();
        let invocation = Invocation { deadline: clock.now() + self.timeout, function_arn: String::new() };
        let reply = adapter.invoke(event, &invocation, handler).await.unwrap();
        assert!(clock.now() < invocation.deadline, "the reply was late");

        let (failed, done): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .partition(|delivery| reply.batch_item_failures.iter().any(|item| item.item_identifier == delivery.id));
        done.iter().for_each(|delivery| self.sqs.remove(&self.queue, &delivery.receipt).unwrap());
        assert_eq!(self.sqs.refusals(), [""; 0], "a call broke a rule of SQS");
        failed.into_iter().map(|delivery| delivery.content.body.to_string()).collect()
    }

    /// Invokes until the queue is empty.
    pub(super) async fn drain(&mut self) {
        for _ in 0..1000 {
            if self.sqs.depth(&self.queue).total() == 0 {
                return;
            }
            self.step().await;
        }
        panic!("the queue never emptied");
    }

    fn handler(&self) -> Arc<dyn Handler> {
        let (calls, mended) = (self.calls.clone(), self.mended);
        Arc::new(move |job: Job| {
            let first_call = calls.lock().iter().all(|earlier| earlier.id() != job.message.id());
            calls.lock().push(job.message.clone());
            async move {
                match job.message.body().split(' ').next().unwrap() {
                    _ if mended => {}
                    "poison" => return Err(Failure::new("ValidationError", "quantity must be positive")),
                    "flaky" => return Err(Failure::new("TimeoutError", "timed out")),
                    "odd" => return Err(Failure::new("Gremlin", "who knows")),
                    "blip" if first_call => return Err(Failure::new("Error", "read ECONNRESET")),
                    "loud" => {
                        return Err(Failure {
                            stack: "\u{1}\u{FFFF}é".repeat(50_000),
                            ..Failure::new("ValidationError", "\0\u{1b}é\u{FFFE}".repeat(43_000))
                        });
                    }
                    "panic" => panic!("boom"),
                    "hang" => std::future::pending().await,
                    "slow" => tokio::time::sleep(SECOND).await,
                    _ => {}
                }
                Ok(())
            }
        })
    }

    /// What the handler was given, in order.
    pub(super) fn seen(&self) -> Vec<Arc<Message>> {
        self.calls.lock().clone()
    }

    /// The bodies that the handler was given, in order.
    pub(super) fn calls(&self) -> Vec<String> {
        self.seen().iter().map(|message| message.body().to_owned()).collect()
    }

    pub(super) fn dead_letters(&self) -> Vec<Message> {
        self.sqs.peek(&self.dlq).into_iter().map(|stored| Message::open(self.dlq.as_str(), stored.delivery)).collect()
    }

    /// The context of the one dead letter.
    pub(super) fn only_context(&self) -> Context {
        let [letter] = &self.dead_letters()[..] else { panic!("dead letters: {:?}", self.sqs.bodies(&self.dlq)) };
        *letter.context.clone().expect("a context")
    }

    /// How long each message on the queue stays hidden.
    pub(super) fn hidden_for(&self) -> Vec<Duration> {
        self.sqs.peek(&self.queue).iter().map(|stored| stored.hidden_for).collect()
    }

    /// Moves every dead letter back as it is, as SQS's own redrive does.
    pub(super) fn move_back(&self) {
        while let [letter] = &self.sqs.take(&self.dlq, 1)[..] {
            self.put_content(letter.content.clone());
            self.sqs.remove(&self.dlq, &letter.receipt).unwrap();
        }
    }
}

/// A policy that finds every failure transient, and acts as `choose` says for the attempt number.
pub(super) fn policy(choose: fn(u32) -> Action) -> Arc<dyn Policies> {
    Arc::new(move |case: &Case| {
        let action = choose(case.history.attempts);
        Ok(Verdict {
            class: Class::Transient,
            action,
            rule: "test".into(),
            sign_of_outage: false,
            attempt_limit: None,
            from_stock: false,
        })
    })
}
