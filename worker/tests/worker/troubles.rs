//! Hours and days of trouble, on a model of SQS and in virtual time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Clock, Driver, Handler, Report, Stop, Until, Worker};
use backstop_engine::{Content, Failure, Job, Timestamp};
use backstop_host::Policy;
use backstop_sim::{Fault, Op, QueueSpec, Sqs};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};

struct Rig {
    sqs: Sqs,
    queue: String,
    dead_letters: String,
}

impl Rig {
    fn new(spec: QueueSpec, max_receives: u32, messages: usize) -> Self {
        let sqs = Sqs::new(Clock::virtual_from(Timestamp::from_millis(1_800_000_000_000)));
        let (queue, dead_letters) =
            sqs.create_with_dlq(QueueSpec { content_deduplication: true, ..spec }, max_receives);
        let group = queue.ends_with(".fifo").then(|| "g".to_owned());
        for number in 0..messages {
            sqs.put(&queue, Content { group: group.clone(), ..Content::new(number.to_string()) }).unwrap();
        }
        Self { sqs, queue, dead_letters }
    }

    async fn drain(&self, handler: impl Handler + 'static, on_report: impl FnMut(&Report)) {
        let driver = Driver::builder(Arc::new(self.sqs.clone()), Arc::new(Policy::stock().unwrap()));
        let (driver, queue) = (driver.clock(self.sqs.clock()).silent().build(), self.sqs.info(&self.queue));
        let worker = Worker { driver, queue, handler: Arc::new(handler), until: Until::Empty };
        assert_eq!(worker.run(sleep(Duration::from_hours(48)), on_report).await, Ok(Stop::Empty));
        assert_eq!((self.sqs.tally(&self.queue).expired, self.sqs.bodies(&self.dead_letters)), (0, vec![]));
    }

    fn receives(&self) -> Vec<Timestamp> {
        self.sqs.calls().iter().filter(|call| call.op == Op::Receive).map(|call| call.at).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_reconnects_with_backoff() {
    let rig = Rig::new(QueueSpec::new("orders"), 3, 5);
    rig.sqs.fail(Op::Receive, Fault::unavailable());
    let outage = async {
        sleep(Duration::from_mins(10)).await;
        rig.sqs.heal();
        rig.receives()
    };
    let ((), tries) = tokio::join!(rig.drain(|_: Job| async { Ok(()) }, |_| ()), outage);

    let pauses: Vec<_> = tries.windows(2).map(|pair| pair[1].since(pair[0]).as_secs_f64()).collect();
    assert!(pauses[0] < 1.0 && pauses[8..].iter().all(|pause| (9.0..21.0).contains(pause)), "{pauses:?}");
    assert_eq!(rig.sqs.tally(&rig.queue).deleted, 5);
}

#[tokio::test(start_paused = true)]
async fn a_worker_holds_no_more_messages_for_a_deeper_backlog() {
    for backlog in [500, 5000] {
        let rig = Rig::new(QueueSpec::new("orders"), 3, backlog);
        let (mut most_in_hand, mut finished) = (0, Vec::new());
        let handler = |_: Job| sleep(Duration::from_millis(5)).map(Ok);
        rig.drain(handler, |report| {
            most_in_hand = most_in_hand.max(rig.sqs.depth(&rig.queue).hidden);
            finished.extend(report.decisions.iter().map(|decision| Arc::downgrade(&decision.message)));
            let kept = finished.iter().filter(|message| message.strong_count() > 0).count();
            assert!(kept <= 200, "{kept} finished messages are still in memory");
        })
        .await;
        assert!(finished.len() == backlog && (1..=200).contains(&most_in_hand), "{most_in_hand} of {backlog}");
    }
}

/// A server that stops listening for a while.
struct Absent {
    from: Instant,
    until: Instant,
}

impl Absent {
    fn after(present: Duration, absent: Duration) -> Self {
        Self { from: Instant::now() + present, until: Instant::now() + present + absent }
    }
}

#[async_trait]
impl Handler for Absent {
    fn is_away(&self) -> bool {
        (self.from..self.until).contains(&Instant::now())
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        let back = async {
            sleep_until(self.until).await;
            true
        };
        self.is_away().then(|| Box::pin(back) as _)
    }

    async fn handle(&self, jobs: &[Job], _deadline: Timestamp) -> Vec<Result<(), Failure>> {
        assert!(!self.is_away(), "{jobs:?}");
        sleep(Duration::from_millis(5)).await;
        vec![Ok(())]
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_is_away_costs_almost_no_receives_and_is_used_as_soon_as_it_is_back() {
    for (name, max_receives) in [("orders", 3), ("orders", 1), ("orders.fifo", 1)] {
        for present in [Duration::ZERO, Duration::from_millis(50)] {
            let (rig, started) = (Rig::new(QueueSpec::new(name), max_receives, 300), Instant::now());
            let mut unfinished = 0;
            rig.drain(Absent::after(present, Duration::from_hours(1)), |report| {
                assert!(report.decisions.iter().all(|decision| decision.judgement.is_none()));
                unfinished += report.decisions.iter().filter(|decision| decision.outcome.name() != "handled").count();
            })
            .await;
            assert!(unfinished <= 120, "{name}: {unfinished} receives were spent");
            assert!(started.elapsed() < Duration::from_secs(3600 + 15), "{name}: {:?}", started.elapsed());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn messages_outlast_their_retention_while_the_handler_is_away() {
    let rig = Rig::new(QueueSpec { retention: Duration::from_hours(1), ..QueueSpec::new("orders") }, 3, 150);
    let mut handled = 0;
    rig.drain(Absent::after(Duration::ZERO, Duration::from_hours(3)), |report| {
        assert!(report.decisions.iter().all(|decision| decision.judgement.is_none()));
        handled += report.decisions.iter().filter(|decision| decision.outcome.name() == "handled").count();
    })
    .await;
    assert_eq!(handled, 150);
}

/// The samples may be young while a message that they missed is about to expire.
#[tokio::test(start_paused = true)]
async fn a_backlog_that_nobody_drains_is_met_whole_within_the_margin_before_retention() {
    let rig = Rig::new(QueueSpec { retention: Duration::from_hours(1), ..QueueSpec::new("orders") }, 10, 150);
    let (started, margin) = (Instant::now(), rig.sqs.info(&rig.queue).retention_margin());
    let mut met_in_time = HashSet::new();
    rig.drain(Absent::after(Duration::ZERO, Duration::from_mins(20)), |report| {
        let met = report.decisions.iter().map(|decision| decision.message.id().to_owned());
        met_in_time.extend(met.filter(|_| started.elapsed() < margin));
    })
    .await;
    assert_eq!(met_in_time.len(), 150);
}

#[tokio::test(start_paused = true)]
async fn a_worker_whose_handler_is_away_leaves_the_queue_to_a_healthy_one() {
    let rig = Rig::new(QueueSpec { retention: Duration::from_hours(1), ..QueueSpec::new("orders") }, 10, 1);
    let mut spent = 0;
    let absent = rig.drain(Absent::after(Duration::ZERO, Duration::from_mins(50)), |report| {
        assert!(report.outage.is_none());
        spent += report.decisions.len();
    });
    let healthy = async {
        for _ in 0..300 {
            sleep(Duration::from_secs(10)).await;
            rig.sqs.take(&rig.queue, 10).iter().for_each(|taken| rig.sqs.remove(&rig.queue, &taken.receipt).unwrap());
            rig.sqs.put(&rig.queue, Content::new("more")).unwrap();
        }
    };
    tokio::join!(absent, healthy);
    assert!((1..100).contains(&spent), "{spent} receives");
}
