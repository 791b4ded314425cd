//! What a broker unlike SQS can say about its dead letters.

use std::sync::Arc;

use async_trait::async_trait;
use backstop_dlq::{DeadLetters, Filter, Plan, Service, Why};
use backstop_driver::{Broker, Entries, Hide, Receive, Result, Sink, Source};
use backstop_engine::{Attribute, Content, Context, Delivery, Depth, Failure, Limits, Message, Outgoing, QueueInfo};
use backstop_sim::Sqs;

use crate::rig::{Rig, redrive};

/// Topics that cannot be counted, and whose dead letters another tool wrote.
struct Topics {
    sqs: Sqs,
    /// Where a requeue goes, if there is such a place.
    private: Option<String>,
}

#[async_trait]
impl Sink for Topics {
    fn limits(&self) -> Limits {
        self.sqs.limits()
    }

    async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        Ok(QueueInfo { depth: Depth::default(), ..self.sqs.describe(queue).await? })
    }

    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        self.sqs.send(queue, messages).await
    }

    async fn requeue(&self, _: &str, messages: &[&Outgoing]) -> Result<Entries> {
        self.sqs.send(self.private.as_ref().unwrap(), messages).await
    }

    async fn requeue_is_private(&self, _: &str) -> Result<bool> {
        Ok(self.private.is_some())
    }
}

#[async_trait]
impl Source for Topics {
    async fn receive(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        self.sqs.receive(queue, how).await
    }

    async fn hide(&self, queue: &str, changes: &[&Hide]) -> Result<Entries> {
        self.sqs.hide(queue, changes).await
    }

    async fn delete(&self, queue: &str, receipts: &[&String]) -> Result<Entries> {
        self.sqs.delete(queue, receipts).await
    }
}

#[async_trait]
impl Broker for Topics {
    fn knows_depth(&self) -> bool {
        false
    }

    fn open_dead_letter(&self, queue: Arc<str>, delivery: Delivery) -> Message {
        let header = |name| delivery.content.attributes[name].as_text().unwrap().to_owned();
        let error = Some(Failure::new(header("error"), header("text")));
        let context = Context { id: delivery.id.clone(), source: header("from"), error, ..Context::default() };
        Message { delivery, queue, context: Some(context.into()) }
    }
}

async fn with_foreign_letters(rig: &Rig, private: Option<String>) -> DeadLetters {
    let headers = [("error", "Ledger"), ("text", "Fernando is overdrawn"), ("from", &rig.queue), ("user", "Fernando")];
    let headers = headers.map(|(name, value)| (name.into(), Attribute::text(value)));
    (0..25).for_each(|_| rig.put(&rig.dlq, Content { attributes: headers.clone().into(), ..Content::new("x") }));
    let service = Service::new(Arc::new(Topics { sqs: rig.sqs.clone(), private }), rig.sqs.clock());
    DeadLetters::open(service, &rig.queue).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn another_tools_letters_are_summarised_with_no_depth_to_go_by() {
    let rig = Rig::new("orders");
    let summary = with_foreign_letters(&rig, None).await.summary(&Filter::default(), || {}).await.unwrap();
    assert_eq!((summary.depth, summary.matched, summary.coverage.gap), (None, 25, None));
    let causes: Vec<_> = summary.causes.iter().map(|counted| &counted.cause.error).collect();
    assert_eq!(causes, ["Ledger: # is overdrawn"]);
}

#[tokio::test(start_paused = true)]
async fn a_redrive_takes_the_private_way_even_if_all_consumers_may_be_reached() {
    let rig = Rig::new("orders");
    let private = rig.sqs.create("orders-retry");
    let queue = with_foreign_letters(&rig, Some(private.clone())).await;
    queue.run(&redrive(|redrive| redrive.all_consumers = true), &rig.journals(), |_| {}).await.unwrap();
    assert_eq!([&private, &rig.queue, &rig.dlq].map(|queue| rig.sqs.depth(queue).total()), [25, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_others_would_get_takes_a_choice() {
    let rig = Rig::new("orders");
    let queue = with_foreign_letters(&rig, None).await;
    let refused = queue.run(&Plan::default(), &rig.journals(), |_| {}).await.unwrap();
    assert_eq!((refused.tally.stayed_for(Why::ReachesOthers), refused.needs_attention()), (25, true));
    assert_eq!(rig.sqs.depth(&rig.queue).total(), 0);

    queue.run(&redrive(|redrive| redrive.all_consumers = true), &rig.journals(), |_| {}).await.unwrap();
    assert_eq!([&rig.queue, &rig.dlq].map(|queue| rig.sqs.depth(queue).total()), [25, 0]);
}
