//! A group on a topic of its own, and real workers in this process.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Broker, Driver, Sink, Stop, Until, Worker};
use backstop_engine::{Action, Case, Class, Failure, Job, Settings, Verdict};
use backstop_kafka::{Kafka, Topics};
use backstop_tests::eventually;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use tempfile::NamedTempFile;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::cluster::{Cluster, Record};

/// A dead worker is missed soon, and a rebalance is heard of soon.
const QUICK_GROUP: &str = "session.timeout.ms=6000\nheartbeat.interval.ms=300\n";
/// What [`doomed`] gets.
pub(crate) const ATTEMPTS: u32 = 4;

pub(crate) fn retry_in(seconds: u64) -> Result<(), Failure> {
    Err(Failure::new("Retry", seconds.to_string()))
}

pub(crate) fn poison() -> Result<(), Failure> {
    Err(Failure::new("Poison", "as planned"))
}

/// Retried each second, and then parked.
pub(crate) fn doomed() -> Result<(), Failure> {
    Err(Failure::new("Doomed", "as planned"))
}

/// A sign of an outage.
pub(crate) fn down() -> Result<(), Failure> {
    Err(Failure::new("Down", "as planned"))
}

fn classify(case: &Case) -> Result<Verdict, String> {
    let (kind, second) = (case.failure.error_type.as_str(), Duration::from_secs(1));
    let (class, action) = match kind {
        "Retry" => (Class::Transient, Action::RetryAfter(second * case.failure.message.parse().unwrap())),
        "Doomed" if case.history.attempts >= ATTEMPTS => (Class::Transient, Action::Park),
        "Doomed" | "Down" => (Class::Transient, Action::RetryAfter(second)),
        _ => (Class::Permanent, Action::Park),
    };
    Ok(Verdict {
        class,
        action,
        rule: kind.into(),
        sign_of_outage: kind == "Down",
        attempt_limit: None,
        from_stock: false,
    })
}

pub(crate) fn keyless(value: &str) -> Record {
    Record { value: Some(value.into()), ..Record::default() }
}

/// Records whose keys are their first letters.
pub(crate) fn keyed(values: &[&str]) -> Vec<Record> {
    values.iter().map(|value| Record::new(&value[..1], *value)).collect()
}

pub(crate) struct Group<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) name: String,
    pub(crate) topics: Topics,
    pub(crate) settings: Settings,
    properties: NamedTempFile,
}

impl<'a> Group<'a> {
    pub(crate) fn new(cluster: &'a Cluster, partitions: i32) -> Self {
        Self::of(cluster, &cluster.topic("orders", partitions, &[]), "billing")
    }

    /// Groups that share a name would rebalance together, so the topic's name is part of it.
    pub(crate) fn of(cluster: &'a Cluster, topic: &str, stem: &str) -> Self {
        let (name, mut settings) = (format!("{stem}-{topic}"), Settings::default());
        settings.jitter = 0.0;
        let properties = NamedTempFile::new().unwrap();
        Self { cluster, topics: Topics::of(topic, &name), name, settings, properties }.with_properties(QUICK_GROUP)
    }

    pub(crate) fn with_properties(mut self, lines: &str) -> Self {
        self.properties.write_all(lines.as_bytes()).unwrap();
        self
    }

    pub(crate) fn url(&self) -> String {
        format!("{}&config={}", self.cluster.url(&self.topics.source, &self.name), self.properties.path().display())
    }

    pub(crate) fn produce(&self, records: &[Record]) {
        self.cluster.produce(&self.topics.source, records);
    }

    pub(crate) async fn open(&self) -> Kafka {
        Kafka::open(self.url().parse().unwrap(), self.settings.order).await.unwrap()
    }

    pub(crate) fn client(&self) -> BaseConsumer {
        self.cluster.client_config().set("group.id", &self.name).set("enable.auto.commit", "false").create().unwrap()
    }

    /// The offset and metadata that are committed for the source's first partition.
    pub(crate) fn committed(&self) -> (Offset, String) {
        let mut partition = TopicPartitionList::new();
        partition.add_partition(&self.topics.source, 0);
        let commits = self.client().committed_offsets(partition, Duration::from_mins(1)).unwrap();
        let commit = &commits.elements()[0];
        (commit.offset(), commit.metadata().into())
    }

    /// Waits until its commits say that everything is finished.
    pub(crate) async fn until_drained(&self) {
        let kafka = self.open().await;
        eventually("the group has no lag", async || {
            kafka.describe(kafka.id()).await.is_ok_and(|info| info.depth.total() == 0)
        })
        .await;
    }

    /// The values of its dead letters.
    pub(crate) fn parked(&self) -> Vec<String> {
        let letters = self.cluster.records(&self.topics.dead_letters);
        letters
            .iter()
            .map(|letter| String::from_utf8_lossy(letter.value.as_deref().unwrap_or_default()).into())
            .collect()
    }

    pub(crate) async fn work(&self, script: impl Fn(&Job) -> Result<(), Failure> + Send + Sync + 'static) -> Running {
        self.work_slowly(Duration::ZERO, script).await
    }

    /// Each call takes `time`.
    pub(crate) async fn work_slowly(
        &self,
        time: Duration,
        script: impl Fn(&Job) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Running {
        let (kafka, calls) = (Arc::new(self.open().await), Arc::<Mutex<Vec<Call>>>::default());
        let noted = calls.clone();
        let handler = Arc::new(move |job: Job| {
            let result = script(&job);
            noted.lock().push(Call {
                value: job.message.body().into(),
                attempt: job.attempt,
                succeeded: result.is_ok(),
            });
            async move {
                if !time.is_zero() {
                    tokio::time::sleep(time).await;
                }
                result
            }
        });
        let driver = Driver::builder(kafka.clone(), Arc::new(classify)).settings(self.settings.clone());
        let driver = driver.store(kafka.own_store().unwrap()).silent().build();
        let worker =
            Worker { driver, queue: kafka.describe(kafka.id()).await.unwrap(), handler, until: Until::Stopped };
        let (stop, stopped) = oneshot::channel::<()>();
        let task = tokio::spawn(async move { worker.run(async { drop(stopped.await) }, |_| {}).await.unwrap() });
        Running { calls, stop, task }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) value: String,
    pub(crate) attempt: u32,
    pub(crate) succeeded: bool,
}

pub(crate) fn values(calls: &[Call]) -> Vec<&str> {
    calls.iter().map(|call| &*call.value).collect()
}

pub(crate) struct Running {
    calls: Arc<Mutex<Vec<Call>>>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Stop>,
}

impl Running {
    pub(crate) async fn until(&self, what: &str, is_done: impl Fn(&[Call]) -> bool) {
        eventually(what, async || {
            assert!(!self.task.is_finished(), "the worker ended before {what}");
            is_done(&self.calls.lock())
        })
        .await;
    }

    pub(crate) async fn until_handled(&self, count: usize) {
        let is_done = |calls: &[Call]| calls.iter().filter(|call| call.succeeded).count() >= count;
        self.until(&format!("{count} are handled"), is_done).await;
    }

    pub(crate) async fn stop(self) -> Vec<Call> {
        drop(self.stop);
        self.task.await.unwrap();
        self.calls.lock().clone()
    }
}
