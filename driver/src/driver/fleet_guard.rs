//! Shares one queue's guard with the rest of the fleet, through the state store.
//!
//! Whatever goes wrong here, the instance carries on alone and no message is at risk.

use std::time::Duration;

use backstop_engine::{Claim, Exchange, GuardState, News, Timestamp};

use super::Run;
use crate::{Error, Result, Store, within};

/// What was read stays good for this long. It is less while the breaker is open, since it may close.
const READ_EVERY: Duration = Duration::from_secs(2);
const READ_IN_OUTAGE_EVERY: Duration = Duration::from_secs(1);
/// Evidence that changes nothing yet can wait, so that a large fleet does not fight over one item.
const WRITE_EVERY: Duration = Duration::from_secs(10);
const AFTER_FAILURE: Duration = Duration::from_secs(30);
const LONGEST_EXCHANGE: Duration = Duration::from_secs(2);
const MOST_TRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const KEPT_FOR: Duration = Duration::from_hours(15 * 24);

/// The fleet's guard for `queue`, if any instance has stored one.
pub async fn stored_guard(store: &dyn Store, queue: &str) -> Result<Option<GuardState>> {
    store.get(&key(queue)).await?.as_deref().map(parse).transpose()
}

fn key(queue: &str) -> String {
    format!("guard#{queue}")
}

fn parse(json: &str) -> Result<GuardState> {
    GuardState::from_json(json)
        .ok_or_else(|| Error::Invalid("the stored guard is a later release's; upgrade Backstop".into()))
}

/// When this instance may next use the store.
#[derive(Default)]
pub(super) struct Turns {
    read_at: Timestamp,
    write_at: Timestamp,
    /// A first call has little time to wait, so a store that is slow for it may yet serve a plan.
    rest_before_running: Timestamp,
    rest_before_plan: Timestamp,
    /// Whether the stored breaker was open when it was last read.
    was_open: bool,
    /// Whether the store failed when it was last asked.
    is_down: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    BeforeRunning,
    AfterRunning,
}

impl Run {
    /// Learns of an outage, and takes its probe, before a message that has come back is run.
    pub(super) async fn consult_fleet(&self) {
        let claim = self
            .parts
            .guard_store
            .as_ref()
            .and_then(|_| self.with(|batch, tracker, _| batch.claim_before_running(tracker)));
        if let Some(claim) = claim {
            let limit = self.timetable.cutoff.since(self.timetable.start) / 20;
            Box::pin(self.exchange(claim, Occasion::BeforeRunning, limit)).await;
        }
    }

    /// Tells of failures, and takes the parks that a plan needs.
    pub(super) async fn claim_parks(&self) {
        if self.parts.guard_store.is_some() {
            let claim = self.with(|batch, tracker, now| batch.claim_before_plan(tracker, now));
            self.exchange(claim, Occasion::AfterRunning, self.call_limit() / 2).await;
        }
    }

    /// Tells of a breaker that this batch has opened or closed, or of the first park that had to wait.
    pub(super) async fn tell_fleet(&self) {
        Box::pin(self.exchange(Claim::default(), Occasion::AfterRunning, self.call_limit() / 2)).await;
    }

    async fn exchange(&self, claim: Claim, occasion: Occasion, limit: Duration) {
        let Some(store) = &self.parts.guard_store else { return };
        let (clock, limit) = (&self.parts.clock, limit.min(LONGEST_EXCHANGE));
        let give_up = clock.now() + limit;
        let Ok(mut turns) = tokio::time::timeout(limit, self.queue.turns.lock()).await else { return };
        let now = clock.now();
        let outage = self.queue.tracker.lock().outage();
        let probe_is_due = outage.is_some_and(|outage| claim.needs_probe(outage, now));
        let is_urgent = claim.needs_parks() || probe_is_due || outage.is_some() != turns.was_open;
        let has_turn = now >= turns.read_at || occasion == Occasion::AfterRunning && now >= turns.write_at;
        let resting =
            now < turns.rest_before_plan || occasion == Occasion::BeforeRunning && now < turns.rest_before_running;
        if resting || !(is_urgent || has_turn) {
            return;
        }
        let news = self.queue.tracker.lock().take_news();
        let may_write = now >= turns.write_at && !news.is_empty();
        let result =
            within(clock.until(give_up), "the state store", self.merge(&**store, &news, claim, may_write)).await;
        let now = clock.now();
        let exchange = result.unwrap_or_else(|problem| {
            if !turns.is_down {
                super::log::guard_not_shared(&self.queue.id, &problem);
            }
            turns.rest_before_running = now + AFTER_FAILURE;
            if occasion == Occasion::AfterRunning {
                turns.rest_before_plan = turns.rest_before_running;
            }
            Exchange::Failed
        });
        turns.is_down = matches!(exchange, Exchange::Failed);
        match &exchange {
            Exchange::Stored(merged) => {
                (turns.was_open, turns.write_at) = (merged.state.outage().is_some(), now + WRITE_EVERY)
            }
            Exchange::Read(state) => turns.was_open = state.outage().is_some(),
            Exchange::Failed => {}
        }
        turns.read_at = now + if turns.was_open { READ_IN_OUTAGE_EVERY } else { READ_EVERY };
        self.queue.tracker.lock().shared(news, exchange);
    }

    async fn merge(&self, store: &dyn Store, news: &News, claim: Claim, mut may_write: bool) -> Result<Exchange> {
        let key = key(&self.queue.id);
        let mut tries = 0;
        loop {
            let json = store.get(&key).await?;
            let stored = json.as_deref().map(parse).transpose()?.unwrap_or_default();
            let now = self.parts.clock.now();
            let merged = news.merge(&stored, claim, now);
            if !(merged.matters || may_write) || tries == MOST_TRIES {
                return Ok(Exchange::Read(stored));
            }
            if store
                .compare_and_swap(&key, json.as_deref(), Some(&merged.state.to_json()), Some(now + KEPT_FOR))
                .await?
            {
                return Ok(Exchange::Stored(merged));
            }
            // Another instance wrote first. Only what matters is worth a second try.
            (may_write, tries) = (false, tries + 1);
            if merged.matters {
                let pause = (FIRST_PAUSE * (1 << tries)).mul_f64(self.parts.seeds.lock().f64());
                tokio::time::sleep(pause).await;
            }
        }
    }
}
