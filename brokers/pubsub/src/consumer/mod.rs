//! Pulls from one subscription and from its retry subscription, as if they were one queue.
//!
//! Google decides how long an empty pull lasts, and one that is abandoned may still take messages. So
//! pulls run by themselves, and a receive takes what they have brought.

mod attempts;
mod demand;
mod holdings;
mod lease;
mod settle;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Clock, Error, Hide, Receive, Result};
use backstop_engine::{Delivery, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use self::attempts::Attempts;
use self::demand::Demand;
use self::holdings::Holdings;
use self::lease::{Lane, Lease};
use crate::api::{Api, BATCH_ENTRIES, Received, USUAL_ACK_DEADLINE};
use crate::message::{Origin, Tally, decode};
use crate::name::Name;
use crate::topology::Layout;

/// A receive that may not wait still takes the time of a request.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
/// Below this many messages a second, pulling ahead gains nothing.
const BUSY_DEMAND: usize = 100;
/// The least time between pulls that find nothing.
const EMPTY_PAUSE: Duration = Duration::from_millis(100);
/// How long the retry subscription is left alone after a pull from it fails.
const RETRY_LANE_PAUSE: Duration = Duration::from_secs(3);
/// How long an open pull is given to end by itself, before it is abandoned.
const LAST_PULL_WAIT: Duration = Duration::from_millis(500);
/// The emulator always answers, though a busy one is slow to.
const LAST_EMULATED_PULL_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Consumer {
    api: Api,
    clock: Clock,
    name: Name,
    retries: Name,
    layout: Layout,
    state: Mutex<State>,
    attempts: Mutex<Attempts>,
    /// A pull has ended.
    pulled: Notify,
}

#[derive(Default)]
struct State {
    holdings: Holdings,
    demand: Demand,
    pulls: BTreeMap<Lane, Pull>,
    /// Of the main subscription, for the next receive to report.
    failure: Option<Error>,
    /// Why the retry subscription cannot be read.
    retries_denied: Option<Error>,
    has_seen_uncounted: bool,
    is_resting: bool,
}

#[derive(Default)]
struct Pull {
    task: Option<JoinHandle<()>>,
    is_open: bool,
    not_before: Timestamp,
    /// How many messages the last one brought, if none of them could be given out.
    early: usize,
}

impl Consumer {
    pub(crate) fn start(api: Api, clock: Clock, name: Name, layout: Layout) -> Arc<Self> {
        let (retries, state, pulled) = (name.retries(), Mutex::default(), Notify::new());
        let attempts = Mutex::new(Attempts::new(clock.now()));
        let consumer = Arc::new(Self { api, clock, name, retries, layout, state, attempts, pulled });
        tokio::spawn(settle::keep_renewing(Arc::downgrade(&consumer)));
        consumer
    }

    pub(crate) async fn receive(self: &Arc<Self>, how: Receive) -> Result<Vec<Delivery>> {
        let give_up_at = Instant::now() + how.wait.max(SHORTEST_WAIT);
        loop {
            let mut pulled = pin!(self.pulled.notified());
            pulled.as_mut().enable();
            let (mut deliveries, too_long) = self.state.lock().holdings.give_out(how, self.clock.now());
            if !deliveries.is_empty() {
                self.add_earlier_attempts(&mut deliveries);
                self.pull_ahead(deliveries.len());
                // Should this fail, they come back later than was asked.
                self.set_deadlines(&too_long).await;
                return Ok(deliveries);
            }
            if let Some(failure) = self.state.lock().failure.take() {
                return Err(failure);
            }
            if Instant::now() < give_up_at {
                let look_again = self.clock.until(self.start_pulls(how.max)).min(EMPTY_PAUSE);
                timeout_at(give_up_at.min(Instant::now() + look_again), pulled).await.ok();
            } else if self.is_owed_an_answer() {
                pulled.await;
            } else {
                return Ok(Vec::new());
            }
        }
    }

    /// Notes copies that this process has published, by their ids and when they are due.
    pub(crate) fn expect_copies(&self, copies: impl Iterator<Item = (String, Timestamp)>) {
        let holdings = &mut self.state.lock().holdings;
        copies.for_each(|(id, due)| holdings.expect(id_in(Lane::Retries, id), due));
    }

    /// Counts the failures among messages that are being put back, and gives the tallies to publish.
    pub(crate) fn count_failures(&self, changes: &[&Hide]) -> Vec<Tally> {
        let (state, now) = (self.state.lock(), self.clock.now());
        // An outage is no message's fault.
        let failures = if state.is_resting { Vec::new() } else { state.holdings.uncounted_failures(changes) };
        drop(state);
        let mut attempts = self.attempts.lock();
        failures.into_iter().map(|(id, first_given, wait)| attempts.failed(id, first_given, now + wait)).collect()
    }

    pub(crate) fn set_resting(&self, is_resting: bool) {
        self.state.lock().is_resting = is_resting;
    }

    /// Fails if a copy would be put where this process is not allowed to read it.
    pub(crate) fn check_reads_retries(&self) -> Result<()> {
        self.state.lock().retries_denied.clone().map_or(Ok(()), Err)
    }

    /// Whether any message has come with no count of its deliveries.
    pub(crate) fn has_seen_uncounted(&self) -> bool {
        self.state.lock().has_seen_uncounted
    }

    /// How many messages it knows to be running or waiting.
    pub(crate) fn unfinished(&self) -> u64 {
        self.state.lock().holdings.len() as u64
    }

    fn add_earlier_attempts(&self, deliveries: &mut [Delivery]) {
        let attempts = self.attempts.lock();
        deliveries.iter_mut().for_each(|delivery| attempts.add_to(delivery));
    }

    fn subscription(&self, lane: Lane) -> &Name {
        match lane {
            Lane::Main => &self.name,
            Lane::Retries => &self.retries,
        }
    }

    /// The emulator answers every pull, so its silence is only slowness.
    fn is_owed_an_answer(&self) -> bool {
        self.api.is_emulator() && self.state.lock().pulls.get(&Lane::Main).is_some_and(|pull| pull.is_open)
    }

    /// Counts messages that were just given out, and has more on their way before a busy worker runs out.
    fn pull_ahead(self: &Arc<Self>, given: usize) {
        let (mut state, now) = (self.state.lock(), self.clock.now());
        state.demand.add(given, now);
        let demand = state.demand.recent(now).min(BATCH_ENTRIES);
        let runs_low = demand >= BUSY_DEMAND && state.holdings.in_memory() < demand;
        drop(state);
        if runs_low && !self.layout.is_dead_letters {
            self.start_pulls(demand);
        }
    }

    /// Opens a pull on each lane that is ready for one. Returns when an ordered message is next due.
    fn start_pulls(self: &Arc<Self>, max: usize) -> Timestamp {
        let (State { holdings, pulls, demand, .. }, now) = (&mut *self.state.lock(), self.clock.now());
        let max = max.max(demand.recent(now));
        let lanes = if self.layout.is_dead_letters { &[Lane::Main][..] } else { &[Lane::Main, Lane::Retries] };
        for lane in lanes.iter().copied().filter(|_| !holdings.is_full()) {
            let pull = pulls.entry(lane).or_default();
            if !pull.is_open && pull.not_before <= now {
                // Copies that are due may lie behind many that are not.
                let max = max.max(pull.early * 4).min(BATCH_ENTRIES);
                (pull.is_open, pull.task) = (true, Some(tokio::spawn(self.clone().pull(lane, max))));
            }
        }
        holdings.next_due().unwrap_or(now + EMPTY_PAUSE)
    }

    async fn pull(self: Arc<Self>, lane: Lane, max: usize) {
        let started = self.clock.now();
        let answer = self.api.pull(self.subscription(lane), max).await;
        let count = answer.as_ref().map_or(0, Vec::len);
        let answer =
            answer.map(|received| if lane == Lane::Retries { self.take_in_tallies(received) } else { received });
        let message_count = answer.as_ref().map_or(0, Vec::len);
        let (early, not_before) = match answer {
            Ok(received) => {
                (self.admit(lane, received), started + if count == 0 { EMPTY_PAUSE } else { Duration::ZERO })
            }
            Err(error) => (Vec::new(), self.clock.now() + self.pause_after(lane, error)),
        };
        // Should this fail, they come early again.
        self.set_deadlines(&early).await;
        if let Some(pull) = self.state.lock().pulls.get_mut(&lane) {
            (pull.is_open, pull.not_before, pull.early) =
                (false, not_before, if early.len() == message_count { count } else { 0 });
        }
        self.pulled.notify_waiters();
    }

    /// Returns the rest, which are messages.
    fn take_in_tallies(&self, mut received: Vec<Received>) -> Vec<Received> {
        let (mut attempts, now) = (self.attempts.lock(), self.clock.now());
        received.retain(|received| {
            Tally::read(&received.message).map(|tally| attempts.take_in(tally, received.ack_id.clone(), now)).is_none()
        });
        received
    }

    /// Returns the ids of the messages that have come early.
    fn admit(&self, lane: Lane, received: Vec<Received>) -> Vec<String> {
        let (settings, now) = (&self.layout.settings, self.clock.now());
        let (origin, deadline) = match lane {
            Lane::Retries => (Origin::Retries, USUAL_ACK_DEADLINE),
            Lane::Main if self.layout.is_dead_letters => (Origin::DeadLetters, settings.ack_deadline()),
            Lane::Main => (Origin::Live, settings.ack_deadline()),
        };
        // Dead letters do not wait, so they need no more order than that in which they come.
        let is_ordered = settings.enable_message_ordering && !self.layout.is_dead_letters;
        // The engine is not told of an ordered subscription's limit on attempts, so no wait there may spend one.
        let spends_attempts = lane == Lane::Main && settings.max_attempts().is_some();
        let any_uncounted = received.iter().any(|received| received.delivery_attempt == 0);
        let open = |mut received: Received| {
            let (ack_id, is_uncounted) = (std::mem::take(&mut received.ack_id), received.delivery_attempt == 0);
            let (mut delivery, not_before) = decode(received, origin);
            delivery.id = id_in(lane, delivery.id);
            let mut lease = Lease::new(lane, ack_id, deadline, not_before.unwrap_or(now), now);
            if is_ordered && is_uncounted {
                lease.uncounted_key.clone_from(&delivery.content.group);
            }
            (delivery, lease)
        };
        let opened: Vec<_> = received.into_iter().map(open).collect();

        let state = &mut *self.state.lock();
        state.has_seen_uncounted |= any_uncounted;
        if lane == Lane::Retries {
            state.retries_denied = None;
        }
        let admit = |(delivery, lease): (Delivery, Lease)| {
            let (id, waits_here) =
                (delivery.id.clone(), is_ordered && (delivery.content.group.is_some() || spends_attempts));
            (!state.holdings.admit(delivery, lease, waits_here, now)).then_some(id)
        };
        opened.into_iter().filter_map(admit).collect()
    }

    /// Trouble with the retry subscription never stops the main one.
    fn pause_after(&self, lane: Lane, error: Error) -> Duration {
        let state = &mut *self.state.lock();
        if lane == Lane::Main {
            state.failure = Some(error);
            return Duration::ZERO;
        }
        if matches!(error, Error::Denied(_)) && state.retries_denied.replace(error.clone()).is_none() {
            tracing::warn!(event = "receive_failed", queue = %self.retries, problem = %error, "will poll again");
        }
        RETRY_LANE_PAUSE
    }

    async fn stop_pulling(&self) {
        let limit = if self.api.is_emulator() { LAST_EMULATED_PULL_WAIT } else { LAST_PULL_WAIT };
        let pulls = std::mem::take(&mut self.state.lock().pulls);
        for mut task in pulls.into_values().filter_map(|pull| pull.task) {
            if timeout(limit, &mut task).await.is_err() {
                task.abort();
            }
        }
        self.pulled.notify_waiters();
    }
}

/// Google's ids are unique only within a topic.
fn id_in(lane: Lane, message_id: String) -> String {
    match lane {
        Lane::Main => message_id,
        Lane::Retries => format!("retry-{message_id}"),
    }
}
