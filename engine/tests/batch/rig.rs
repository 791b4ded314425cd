//! A batch, and the means to step it.

use std::sync::Arc;
use std::time::Duration;

use backstop_engine::*;

pub(crate) const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const VISIBILITY: Duration = Duration::from_secs(180);
pub(crate) const RETENTION: Duration = Duration::from_hours(96);

/// As on SQS.
pub(crate) const LIMITS: Limits =
    Limits { hide: Duration::from_hours(12), delay: Duration::from_mins(15), copies: 12, ..Limits::NONE };

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A standard queue with five receives, one instance, and its clock.
pub(crate) struct Rig {
    pub(crate) queue: Result<QueueInfo, String>,
    pub(crate) settings: Settings,
    pub(crate) grouping: Grouping,
    pub(crate) fifo: bool,
    pub(crate) now: Timestamp,
    tracker: Option<Tracker>,
}

impl Default for Rig {
    fn default() -> Self {
        let mut settings = Settings::default();
        settings.jitter = 0.0;
        let queue = QueueInfo {
            id: "orders".into(),
            fifo: false,
            visibility: VISIBILITY,
            retention: RETENTION,
            limits: LIMITS,
            wait: Wait::Hide,
            dead_letters: Some("orders-dlq".into()),
            max_receives: Some(5),
            depth: Depth::default(),
        };
        Self { queue: Ok(queue), settings, grouping: Grouping::Alone, fifo: false, now: NOW, tracker: None }
    }
}

/// A first delivery. On FIFO, `a1` is in the group `a`.
pub(crate) fn delivery(id: &str) -> Delivery {
    Delivery {
        id: id.into(),
        receipt: id.into(),
        content: Content { group: Some(id[..1].into()), ..Content::new("body") },
        sent_at: NOW,
        first_received_at: NOW,
        receive_count: 1,
        ..Delivery::default()
    }
}

pub(crate) fn verdict(class: Class, action: Action, rule: &str) -> Verdict {
    Verdict {
        class,
        action,
        rule: rule.into(),
        sign_of_outage: true,
        attempt_limit: None,
        from_stock: rule.starts_with("stock/"),
    }
}

impl Rig {
    pub(crate) fn queue(&mut self) -> &mut QueueInfo {
        self.queue.as_mut().unwrap()
    }

    pub(crate) fn make_fifo(&mut self) {
        (self.fifo, self.queue().fifo) = (true, true);
    }

    pub(crate) fn tracker(&mut self) -> &mut Tracker {
        self.tracker.get_or_insert_with(|| Tracker::new(&self.settings))
    }

    pub(crate) fn batch(&mut self, deliveries: Vec<Delivery>) -> Batch {
        let (queue, settings) = (self.queue.clone().map(Arc::new), Arc::new(self.settings.clone()));
        let (grouping, timetable) = (self.grouping, Timetable::new(self.now, self.now + TIMEOUT));
        let arrival = Arrival { queue: "orders".into(), fifo: self.fifo, deliveries };
        self.tracker().described(queue);
        Batch::new(arrival, grouping, timetable, settings, self.tracker(), 0)
    }

    pub(crate) fn call(&mut self, batch: &mut Batch) -> Vec<Job> {
        let now = self.now;
        batch.next_call(self.tracker(), now)
    }

    pub(crate) fn end(&mut self, batch: &mut Batch, job: &Job, ending: Ending) {
        let now = self.now;
        batch.end(job.position, ending, self.tracker(), now);
    }

    pub(crate) fn judge(&mut self, batch: &mut Batch, verdict: &Result<Verdict, String>) {
        let now = self.now;
        for position in batch.unjudged() {
            let case = batch.case(position, self.tracker(), now).unwrap();
            batch.apply_verdict(
                position,
                case,
                PolicyAnswer { policy: "test".into(), verdict: verdict.clone() },
                self.tracker(),
                now,
            );
        }
    }

    pub(crate) fn plan(&mut self, batch: &mut Batch) -> Plan {
        let now = self.now;
        batch.plan(LIMITS, self.tracker(), now)
    }

    /// Fails first deliveries with this verdict, and confirms whatever is planned.
    pub(crate) fn fail_others(&mut self, count: usize, verdict: Verdict) {
        for number in 0..count {
            let mut batch = self.batch(vec![delivery(&format!("other-{number}"))]);
            for job in self.call(&mut batch) {
                self.end(&mut batch, &job, Ending::Failed(Box::default()));
            }
            self.judge(&mut batch, &Ok(verdict.clone()));
            self.plan(&mut batch);
            batch.finish(self.tracker());
        }
    }

    /// Opens the breaker, and spends the probe that is due at once.
    pub(crate) fn open_breaker(&mut self) {
        self.fail_others(21, verdict(Class::Transient, Action::RetryAfter(seconds(2)), "down"));
    }
}
