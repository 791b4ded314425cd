//! What a simulation plays out.

use std::time::Duration;

use backstop_engine::{Attributes, Content, Failure, Outgoing};

use crate::QueueSpec;

const NUMBER_FIELD: &str = r#"{"simulated":"#;

/// A queue, its traffic, its consumers and what goes wrong. The same scenario gives the same result.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The queue, apart from its redrive policy.
    pub queue: QueueSpec,
    /// `maxReceiveCount`. None leaves the queue with no dead-letter queue.
    pub max_receives: Option<u32>,
    /// The messages.
    pub traffic: Traffic,
    /// The dependency's outage.
    pub outage: Option<Outage>,
    /// The function.
    pub fleet: Fleet,
    /// Random faults in everything else.
    pub chaos: Chaos,
    /// How many times, at most, the dead letters are sent back once the queue is empty. By the first
    /// time the outage is over and the poison is mended, and the chaos starts again for it.
    pub redrives: u32,
    /// When to stop, if the queue has not emptied by then.
    pub horizon: Duration,
    /// Fixes every random choice.
    pub seed: u64,
}

/// The messages, and how the handler fares with them when nothing is down.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// How many are sent.
    pub messages: u32,
    /// The time over which they are evenly spread. Zero makes them a backlog.
    pub spread: Duration,
    /// How many groups they are dealt into, on a FIFO queue.
    pub groups: u32,
    /// JSON fields for every body, beside `simulated`, the message's number.
    pub fields: serde_json::Map<String, serde_json::Value>,
    /// The attributes of every message.
    pub attributes: Attributes,
    /// How long one handler call takes.
    pub handler_time: Duration,
    /// How many of the first messages are poison.
    pub poison_first: u32,
    /// The share of the rest that is poison.
    pub poison_share: f64,
    /// How poison fails, every time.
    pub poison_failure: Failure,
    /// The share of calls that time out by chance.
    pub flaky_share: f64,
}

/// A time in which the handler fails on every message, or on some.
#[derive(Clone, Debug)]
pub struct Outage {
    /// When it starts.
    pub start: Duration,
    /// How long it lasts.
    pub length: Duration,
    /// The share of messages that it hits. Their every call fails while it lasts.
    pub share: f64,
    /// How the calls fail.
    pub failure: Failure,
}

/// The function and its event source mapping.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// The most instances that there are. Unless it scales, they take batches in turn, which spreads what each can learn thinnest.
    pub instances: u32,
    /// Most messages in a batch.
    pub batch_size: usize,
    /// The function's timeout.
    pub timeout: Duration,
    /// How long an instance lives before Lambda replaces it.
    pub lifetime: Duration,
    /// Whether it scales as Lambda does: five instances at first and 300 more a minute while all are
    /// busy, with each batch going to the one that was busy last.
    pub scales: bool,
    /// Whether its instances share their guard through the state table.
    pub state_table: bool,
}

/// The chances of faults. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Chaos {
    /// When the faults end.
    pub until: Duration,
    /// That a call on SQS is refused, hangs, loses its answer or fails in part.
    pub sqs: f64,
    /// That a call on the state store is refused, hangs or loses its answer.
    pub store: f64,
    /// That a handler call panics, hangs or is slow.
    pub handler: f64,
    /// That instances crash, at each call on SQS, the store or the handler, and at each reply.
    pub crash: f64,
    /// That a batch from a standard queue is delivered twice.
    pub duplicate: f64,
    /// That a batch is received and the function is not invoked.
    pub throttle: f64,
    /// That an instance is replaced after a batch.
    pub churn: f64,
    /// That an operator releases a parked key just after an instance has read it.
    pub release: f64,
}

impl Default for Scenario {
    /// A backlog of 1,000 messages, with five receives each, meets a 30-minute outage.
    fn default() -> Self {
        let timeout = Duration::from_secs(30);
        Self {
            queue: QueueSpec { visibility: timeout * 6, ..QueueSpec::new("orders") },
            max_receives: Some(5),
            traffic: Traffic {
                messages: 1000,
                spread: Duration::ZERO,
                groups: 100,
                fields: Default::default(),
                attributes: Attributes::new(),
                handler_time: Duration::from_millis(50),
                poison_first: 0,
                poison_share: 0.0,
                poison_failure: Failure::new("ValidationError", "quantity must be positive"),
                flaky_share: 0.0,
            },
            outage: Some(Outage::lasting(Duration::from_mins(30))),
            fleet: Fleet {
                instances: 1,
                batch_size: 10,
                timeout,
                lifetime: Duration::from_hours(2),
                scales: false,
                state_table: true,
            },
            chaos: Chaos::default(),
            redrives: 0,
            horizon: Duration::from_hours(90 * 24),
            seed: 1,
        }
    }
}

impl Outage {
    /// Refused connections, from the start.
    pub fn lasting(length: Duration) -> Self {
        Self {
            start: Duration::ZERO,
            length,
            share: 1.0,
            failure: Failure::new("ConnectionRefusedError", "connection refused"),
        }
    }

    /// When it ends.
    pub fn end(&self) -> Duration {
        self.start + self.length
    }
}

impl Scenario {
    /// Gives the size of the scenario's largest message, or says why SQS would refuse it.
    pub fn check(&self) -> Result<usize, String> {
        let content = self.message(self.traffic.messages).content;
        self.queue.limits().check(&content).map(|()| content.size())
    }

    pub(crate) fn message(&self, number: u32) -> Outgoing {
        let fields = self.traffic.fields.iter().map(|(name, value)| format!(",{}:{value}", serde_json::json!(name)));
        let body = format!("{NUMBER_FIELD}{number}{}}}", fields.collect::<String>());
        let fifo = self.queue.is_fifo();
        let group = fifo.then(|| format!("group-{}", self.group_of(number)));
        let content = Content { attributes: self.traffic.attributes.clone(), group, ..Content::new(body) };
        Outgoing { deduplication_id: fifo.then(|| number.to_string()), ..content.into() }
    }

    pub(crate) fn number_in(&self, body: &str) -> Option<u32> {
        let number = body.strip_prefix(NUMBER_FIELD)?.split([',', '}']).next()?.parse().ok()?;
        (number < self.traffic.messages).then_some(number)
    }

    pub(crate) fn group_of(&self, number: u32) -> u32 {
        number % self.traffic.groups.max(1)
    }

    pub(crate) fn sent_after(&self, number: u32) -> Duration {
        self.traffic.spread.mul_f64(f64::from(number) / f64::from(self.traffic.messages))
    }

    pub(crate) fn is_poison(&self, number: u32) -> bool {
        number < self.traffic.poison_first || self.draw(number, 0) < self.traffic.poison_share
    }

    pub(crate) fn is_hit_by(&self, outage: &Outage, number: u32) -> bool {
        self.draw(number, u32::MAX) < outage.share
    }

    /// `call` counts from 1.
    pub(crate) fn is_flaky(&self, number: u32, call: u32) -> bool {
        self.draw(number, call) < self.traffic.flaky_share
    }

    /// Depends on the message and not on the order of events, so that every consumer meets the same traffic.
    fn draw(&self, number: u32, call: u32) -> f64 {
        let mix = |seed| fastrand::Rng::with_seed(seed).u64(..);
        fastrand::Rng::with_seed(mix(mix(self.seed) ^ (u64::from(number) << 32 | u64::from(call)))).f64()
    }
}
