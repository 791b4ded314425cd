//! What the callers of a consumer share with its member's thread.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Clock, Error, Receive};
use backstop_engine::{Delivery, Order, Timestamp};
use parking_lot::Mutex;
use rdkafka::consumer::BaseConsumer;
use tokio::sync::Notify;

use super::rebalance::Listener;
use super::tap::Tap;
use super::window::{PartitionId, Reader, USUAL_ROOM, Window};
use crate::group::Group;

/// How many records are read from a partition before the next has its turn.
const TURN: usize = 128;
/// Looking for stuck keys takes a pass over the whole window.
const SHED_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Shared {
    pub(super) group: Arc<Group>,
    /// The names of the consumed topics.
    pub(super) topics: Vec<Arc<str>>,
    pub(super) clock: Clock,
    pub(super) intake: Mutex<Intake>,
    /// There may be something new to receive.
    pub(super) changed: Arc<Notify>,
    order: Order,
}

/// The window, and the lead's way of filling it.
pub(super) struct Intake {
    pub(super) window: Window,
    pub(super) taps: Vec<Tap>,
    /// For the next receive that finds nothing.
    pub(super) trouble: Option<Error>,
    next_tap: usize,
    next_shed: Timestamp,
}

impl Shared {
    pub(super) fn new(group: Arc<Group>, order: Order) -> Self {
        let window = Window::new(order != Order::None, USUAL_ROOM);
        let intake = Intake { window, taps: Vec::new(), trouble: None, next_tap: 0, next_shed: Timestamp::default() };
        let topics = group.topics.consumed().map(Into::into).collect();
        Self { group, topics, clock: Clock::default(), intake: Mutex::new(intake), changed: Arc::default(), order }
    }

    pub(super) fn report(&self, trouble: Error) {
        self.intake.lock().trouble = Some(trouble);
        self.changed.notify_one();
    }

    pub(super) fn open_tap(
        &self,
        client: &Arc<BaseConsumer<Listener>>,
        reader: Reader,
        id: PartitionId,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Tap, Error> {
        Tap::open(client, reader, (id, self.topics[id.topic].clone()), self.order == Order::ParkKey, wake)
    }
}

impl Intake {
    /// Gives out what it can, and reads only if that falls short. Also says whether it read anything.
    pub(super) fn take(&mut self, how: Receive, now: Timestamp) -> (Vec<Delivery>, bool) {
        let mut deliveries = self.window.take(how, now);
        let lacking = how.max - deliveries.len();
        if lacking == 0 {
            return (deliveries, false);
        }
        if self.window.is_full() && now >= self.next_shed {
            self.window.shed_stuck_keys(now);
            self.next_shed = now + SHED_INTERVAL;
        }
        let has_read = self.fill(how.max, now);
        if has_read {
            deliveries.extend(self.window.take(Receive { max: lacking, ..how }, now));
        }
        (deliveries, has_read)
    }

    /// Reads about `wanted` records, from each partition in turn.
    fn fill(&mut self, wanted: usize, now: Timestamp) -> bool {
        let (mut count, mut idle_turns) = (0, 0);
        while count < wanted && idle_turns < self.taps.len() && !self.window.is_full() {
            self.next_tap = (self.next_tap + 1) % self.taps.len();
            let read = self.taps[self.next_tap].read(TURN, &mut self.window, now).unwrap_or_else(|trouble| {
                self.trouble = Some(trouble);
                0
            });
            count += read;
            idle_turns = if read == 0 { idle_turns + 1 } else { 0 };
        }
        count > 0
    }
}
