//! One case's queue, as a producer, a consumer and an operator use it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use backstop_dlq::{AutomaticRedrive, DeadLetters, Journals, Letter, Plan, RunReport, Service};
use backstop_driver::{Bulk, Purpose};
use backstop_engine::{Attribute, Content, Failure, Message, Outgoing, QueueInfo, Settings};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::consumer::Consumer;
use crate::{Connection, Fixture, Spec, policy};

/// Bodies can be anything, so this attribute tells messages apart.
const NAME_ATTRIBUTE: &str = "name";
const LEASE: Duration = Duration::from_secs(5);
const CALL_LIMIT: Duration = Duration::from_mins(1);

pub(crate) fn name_of(message: &Message) -> &str {
    let name = message.content().attributes.get(NAME_ATTRIBUTE).expect("every message keeps its attributes");
    std::str::from_utf8(name.as_bytes()).expect("an attribute keeps its bytes")
}

pub(crate) fn named(name: &str, mut content: Content) -> Content {
    content.attributes.insert(NAME_ATTRIBUTE.into(), Attribute::text(name));
    content
}

/// `m00`, `m01` and so on.
pub(crate) fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number:02}")).collect()
}

pub(crate) struct Rig<F> {
    fixture: Arc<F>,
    ordered: bool,
    pub(crate) settings: Settings,
    pub(crate) folder: TempDir,
}

impl<F: Fixture> Rig<F> {
    pub(crate) async fn unordered() -> Self {
        Self::create(false).await
    }

    /// A message's group is the first letter of its name.
    pub(crate) async fn ordered() -> Self {
        Self::create(true).await
    }

    async fn create(ordered: bool) -> Self {
        let spec =
            Spec { name: format!("case-{:012x}", fastrand::u64(..1 << 48)), ordered, lease: LEASE, max_receives: 100 };
        Self::on(F::create(&spec).await, ordered)
    }

    fn on(fixture: F, ordered: bool) -> Self {
        let folder = TempDir::new().expect("a folder can be made");
        Self { fixture: Arc::new(fixture), ordered, settings: policy::settings(), folder }
    }

    pub(crate) async fn bystander(&self) -> Option<Self> {
        Some(Self::on(self.fixture.bystander().await?, self.ordered))
    }

    pub(crate) async fn info(&self) -> QueueInfo {
        let Connection { broker, queue } = self.fixture.connect(Purpose::Look, &self.settings).await;
        broker.describe(&queue).await.expect("the queue can be described")
    }

    pub(crate) async fn send(&self, names: &[impl AsRef<str>]) {
        let content = |name: &str| {
            let group = self.ordered.then(|| name[..1].to_owned());
            named(name, Content { group, ..Content::new(format!(r#"{{"name":"{name}"}}"#)) })
        };
        self.send_contents(names.iter().map(|name| content(name.as_ref())).collect()).await;
    }

    pub(crate) async fn send_contents(&self, contents: Vec<Content>) {
        let Connection { broker, queue } = self.fixture.connect(Purpose::Send, &self.settings).await;
        let queue = broker.describe(&queue).await.expect("the queue can be described").id;
        let outgoing = |content: Content| Outgoing {
            deduplication_id: self.ordered.then(|| format!("{:032x}", fastrand::u128(..))),
            ..content.into()
        };
        let messages: Vec<_> = contents.into_iter().map(outgoing).collect();
        // Requests that overlap could reorder a group.
        for part in messages.chunks(if self.ordered { 1 } else { usize::MAX }) {
            let results = Bulk::new(&*broker, &queue, CALL_LIMIT).send(part).await;
            assert_eq!(results, vec![Ok(()); part.len()], "every send is confirmed");
        }
    }

    /// Starts a worker, whose handler is given a message's name and how often it has seen it, from 1.
    pub(crate) fn consume(
        &self,
        script: impl Fn(&str, usize) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Consumer {
        self.consume_or_hang(move |name, call| Some(script(name, call)))
    }

    pub(crate) fn consume_or_hang(
        &self,
        script: impl Fn(&str, usize) -> Option<Result<(), Failure>> + Send + Sync + 'static,
    ) -> Consumer {
        Consumer::start(self.fixture.clone(), self.settings.clone(), Arc::new(script))
    }

    /// The names of all that a new worker is given, sorted. It waits for `expected` of them, and then
    /// for as long as any other could stay hidden.
    pub(crate) async fn drain(&self, expected: usize) -> Vec<String> {
        // Without this, a worker that had yet to connect would pass for one that was given nothing.
        const MARKER: &str = "~marker";
        self.send(&[MARKER]).await;
        let consumer = self.consume(|_, _| Ok(()));
        consumer.until("the queue is drained", |record| record.handled().len() > expected).await;
        sleep(LEASE).await;
        let mut names = consumer.stop().await.names();
        names.retain(|name| name != MARKER);
        names
    }

    pub(crate) async fn dead_letters(&self, purpose: Purpose) -> DeadLetters {
        let Connection { broker, queue } = self.fixture.connect(purpose, &self.settings).await;
        let clock = broker.clock();
        DeadLetters::open(Service::new(broker, clock), &queue).await.expect("the dead-letter queue can be opened")
    }

    pub(crate) async fn automatic_redrive(&self) -> AutomaticRedrive {
        let Connection { broker, queue } = self.fixture.connect(Purpose::Replay, &self.settings).await;
        let clock = broker.clock();
        AutomaticRedrive::new(Service::new(broker, clock), &queue, Journals::new(self.folder.path()), "a worker")
    }

    /// Every dead letter, sorted by name.
    pub(crate) async fn letters(&self) -> Vec<Letter> {
        let (queue, mut letters) = (self.dead_letters(Purpose::Look).await, Vec::new());
        let scan = queue.scan(|letter| {
            letters.push(letter);
            Ok::<_, backstop_dlq::Error>(ControlFlow::Continue(()))
        });
        let coverage = scan.await.expect("the dead letters can be read");
        assert_eq!((coverage.seen, coverage.unseen, coverage.left_hidden), (letters.len() as u64, 0, 0));
        letters.sort_by_key(|letter| name_of(letter).to_owned());
        letters
    }

    pub(crate) async fn parked_names(&self) -> Vec<String> {
        self.letters().await.iter().map(|letter| name_of(letter).to_owned()).collect()
    }

    /// Runs a plan as a new operator would, with no journal of earlier runs.
    pub(crate) async fn run(&self, plan: &Plan) -> RunReport {
        let journals = Journals::new(self.folder.path().join(format!("journals-{}", fastrand::u64(..))));
        self.dead_letters(Purpose::Replay).await.run(plan, &journals, |_| {}).await.expect("the run finishes")
    }
}
