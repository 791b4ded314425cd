//! Notices when replayed messages keep coming back.
//!
//! They come back behind the whole backlog, so meeting them in turn would be too late. The queue's
//! depth gives them away sooner. It lags and counts strangers too, so it only prompts a look.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::judge::Judge;
use crate::{DeadLetters, Error, Gap, Result, Tally, Why};

const FEWEST: u64 = 10;
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// SQS's counts are right this long after the last change.
const COUNT_LAG: Duration = Duration::from_mins(1);

pub(super) struct Returns {
    share: f64,
    /// Whether those that the run has met are kept from a second look.
    met_are_held: bool,
    /// What the queue held at the start, and what had been removed before that.
    baseline: u64,
    next_check: Instant,
    /// How many must have been replayed before another look.
    next_look: u64,
    /// How many have been found by looking ahead.
    pub(super) found: u64,
}

impl Returns {
    pub(super) async fn new(queue: &DeadLetters, share: f64, tally: &Tally, met_are_held: bool) -> Result<Self> {
        let baseline = queue.describe().await?.depth.total() + tally.removed;
        Ok(Self {
            share,
            met_are_held,
            baseline,
            next_check: Instant::now() + CHECK_INTERVAL,
            next_look: FEWEST,
            found: 0,
        })
    }

    pub(super) async fn are_too_many(&mut self, queue: &DeadLetters, judge: &Judge<'_>, tally: &Tally) -> Result<bool> {
        let too_many = FEWEST.max(((tally.replayed - tally.followers) as f64 * self.share).ceil() as u64);
        let (met, began) = (tally.stayed_for(Why::CameBack), Instant::now());
        if met >= too_many {
            return Ok(true);
        }
        if began < self.next_check || tally.replayed < self.next_look {
            return Ok(false);
        }
        let mut confirmed = false;
        if !queue.knows_depth() || self.growth(queue, tally).await >= too_many {
            confirmed = self.look(queue, judge, tally, too_many).await?;
            self.next_look = 2 * tally.replayed;
        }
        // Checks take a fifth of the run at most.
        self.next_check = Instant::now() + CHECK_INTERVAL.max(4 * began.elapsed());
        Ok(confirmed)
    }

    async fn growth(&self, queue: &DeadLetters, tally: &Tally) -> u64 {
        queue.describe().await.map_or(0, |info| (info.depth.total() + tally.removed).saturating_sub(self.baseline))
    }

    async fn look(&mut self, queue: &DeadLetters, judge: &Judge<'_>, tally: &Tally, too_many: u64) -> Result<bool> {
        let mut followers = judge.groups.has_followers();
        let browsed = !self.met_are_held;
        if browsed || queue.info.dead_letters.is_none() {
            self.found = if browsed { 0 } else { tally.stayed_for(Why::CameBack) };
            let scan = queue.scan(|letter| {
                self.found += u64::from(judge.came_back(&letter));
                followers |= letter.blocker().is_some();
                Ok::<_, Error>(if self.found < too_many { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            });
            let gap = scan.await?.gap;
            let saw_enough = browsed || !queue.info.fifo && gap != Some(Gap::InFlightLimit);
            if self.found >= too_many || saw_enough {
                return Ok(self.found >= too_many);
            }
        }
        if !queue.knows_depth() {
            return Ok(false);
        }
        // The rest cannot be seen, so the depth has to decide, once it has settled.
        let settled = Instant::now() + COUNT_LAG;
        while !followers && !queue.is_cancelled() && self.growth(queue, tally).await >= too_many {
            if Instant::now() >= settled {
                return Ok(true);
            }
            sleep(CHECK_INTERVAL).await;
        }
        Ok(false)
    }
}
