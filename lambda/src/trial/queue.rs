//! A queue like SQS, in memory, whose waits can be skipped.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Backlog, Broker, Clock, Entries, Error, Hide, Receive, Result, Sink, Source, Timeline};
use backstop_engine::{Delivery, Depth, Limits, Message, Outgoing, QueueInfo, Timestamp, Wait};
use backstop_sqs::LIMITS;
use parking_lot::Mutex;

const QUEUE: &str = "trial";
const DEAD_LETTERS: &str = "trial-dlq";

#[derive(Clone)]
pub(super) struct TrialQueue {
    fifo: bool,
    max_receives: u32,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    waiting: Backlog<()>,
    dead_letters: Vec<Delivery>,
    sent: u64,
    skipped: Duration,
}

impl State {
    fn now(&self) -> Timestamp {
        Clock::default().now() + self.skipped
    }

    fn delivery_of(&mut self, message: &Outgoing, fifo: bool) -> Delivery {
        self.sent += 1;
        let (id, content) = (format!("message-{}", self.sent), message.content.clone());
        let sequence = fifo.then(|| format!("{:020}", self.sent));
        Delivery { id, content, sent_at: self.now(), sequence, ..Delivery::default() }
    }
}

impl TrialQueue {
    pub(super) fn new(fifo: bool, max_receives: u32) -> Self {
        Self { fifo, max_receives, state: Arc::default() }
    }

    pub(super) fn put(&self, message: &Outgoing) -> Result<()> {
        LIMITS.check(&message.content).map_err(Error::Invalid)?;
        if self.fifo && message.content.group.is_none() {
            return Err(Error::Invalid("a FIFO queue needs a group".into()));
        }
        let mut state = self.state.lock();
        let (delivery, due) = (state.delivery_of(message, self.fifo), state.now() + message.delay);
        state.waiting.push(delivery, (), self.fifo, due);
        Ok(())
    }

    pub(super) fn clock(&self) -> Clock {
        let state = self.state.clone();
        Clock::new(move || state.lock().now())
    }

    pub(super) fn info(&self) -> QueueInfo {
        QueueInfo {
            id: QUEUE.into(),
            fifo: self.fifo,
            visibility: Duration::from_secs(30),
            retention: Duration::MAX,
            limits: LIMITS,
            wait: Wait::Hide,
            dead_letters: Some(DEAD_LETTERS.into()),
            max_receives: Some(self.max_receives),
            depth: Depth { visible: self.state.lock().waiting.len() as u64, hidden: 0 },
        }
    }

    pub(super) fn dead_letters(&self) -> Vec<Message> {
        self.state.lock().dead_letters.iter().map(|delivery| Message::open(DEAD_LETTERS, delivery.clone())).collect()
    }
}

#[async_trait]
impl Sink for TrialQueue {
    fn limits(&self) -> Limits {
        LIMITS
    }

    async fn describe(&self, _queue: &str) -> Result<QueueInfo> {
        Ok(self.info())
    }

    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        if queue == QUEUE {
            return Ok(messages.iter().map(|message| self.put(message)).collect());
        }
        let mut state = self.state.lock();
        let letters: Vec<_> = messages.iter().map(|message| state.delivery_of(message, self.fifo)).collect();
        state.dead_letters.extend(letters);
        Ok(vec![Ok(()); messages.len()])
    }
}

/// Backstop copies or parks a message on its last receive, so this queue never has to move one.
#[async_trait]
impl Source for TrialQueue {
    async fn receive(&self, _queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        let mut state = self.state.lock();
        let now = state.now();
        Ok(state.waiting.take(how, now))
    }

    async fn hide(&self, _queue: &str, changes: &[&Hide]) -> Result<Entries> {
        let mut state = self.state.lock();
        let now = state.now();
        Ok(changes.iter().map(|change| state.waiting.hide(change, now)).collect())
    }

    async fn delete(&self, _queue: &str, receipts: &[&String]) -> Result<Entries> {
        let mut state = self.state.lock();
        Ok(receipts.iter().map(|receipt| state.waiting.remove(receipt).map(drop)).collect())
    }
}

impl Broker for TrialQueue {
    fn timeline(&self) -> Option<Arc<dyn Timeline>> {
        Some(Arc::new(self.clone()))
    }
}

impl Timeline for TrialQueue {
    fn next_due(&self, _queue: &str) -> Result<Option<Timestamp>> {
        Ok(self.state.lock().waiting.next_due())
    }

    fn skip_to(&self, moment: Timestamp) -> Result<()> {
        let mut state = self.state.lock();
        let wait = moment.since(state.now());
        state.skipped += wait;
        Ok(())
    }
}
