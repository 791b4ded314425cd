//! Receives each message of a queue once, and knows when it has had them all.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Entries, Error as QueueError, Receive, within};
use backstop_engine::{Delivery, Timestamp};
use futures_util::future::join_all;

use super::hold::Hold;
use crate::queue::CALL_LIMIT;
use crate::retry::{PAUSES, persistently};
use crate::{Coverage, DeadLetters, Gap, Letter, Result};

/// Most messages and bytes that one wave of receives should bring.
const WAVE_MESSAGES: usize = 320;
const WAVE_BYTES: usize = 16 << 20;
/// A FIFO group is sent one message at a time, so speed takes more groups at once.
const FIFO_WAVE_MESSAGES: usize = 1000;
/// A short poll asks only some of SQS's servers; a long one asks them all.
const LONG_POLL: Duration = Duration::from_secs(1);
const MOST_EMPTY_LONG_POLLS: u32 = 3;
/// Waves with nothing but new arrivals, after which the backlog is taken to have been read.
const MOST_STALE_WAVES: u32 = 3;

pub(crate) struct Receiver {
    queue: DeadLetters,
    hold: Hold,
    /// A standard queue may deliver a message again after its delete.
    removed: HashSet<Box<str>>,
    began: Timestamp,
    depth: u64,
    seen: u64,
    width: usize,
    stale_waves: u32,
    repeats_in_a_row: u64,
    gap: Option<Gap>,
}

impl Receiver {
    pub(super) async fn new(queue: &DeadLetters) -> Result<Self> {
        Ok(Self {
            depth: queue.describe().await?.depth.total(),
            hold: Hold::new(queue),
            removed: HashSet::new(),
            began: queue.now(),
            seen: 0,
            width: 1,
            stale_waves: 0,
            repeats_in_a_row: 0,
            gap: None,
            queue: queue.clone(),
        })
    }

    /// What it returns stays hidden until [`finish`](Self::finish).
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        let mut empty_polls = 0;
        self.gap = self.gap.filter(|gap| *gap == Gap::InFlightLimit);
        while self.gap.is_none() && !self.queue.is_cancelled() {
            if self.stale_waves >= MOST_STALE_WAVES && self.seen >= self.depth {
                (self.stale_waves, self.gap) = (0, Some(Gap::StillArriving));
                break;
            }
            // Leases cannot be renewed, and the same messages go round and round.
            if self.repeats_in_a_row > 2 * self.seen {
                break;
            }
            let (letters, received) = self.wave(if empty_polls == 0 { Duration::ZERO } else { LONG_POLL }).await?;
            if !letters.is_empty() {
                return Ok(Some(letters));
            }
            if received > 0 {
                continue;
            }
            if self.is_exhausted(empty_polls).await? {
                break;
            }
            empty_polls += 1;
        }
        Ok(None)
    }

    async fn is_exhausted(&self, long_polls: u32) -> Result<bool> {
        if long_polls == MOST_EMPTY_LONG_POLLS {
            return Ok(true);
        }
        if !self.queue.knows_depth() {
            return Ok(false);
        }
        let none_visible = self.queue.describe().await?.depth.visible == 0;
        let fifo = self.queue.info.fifo;
        // The counts lag, so alone they prove nothing. On FIFO they include what we block.
        Ok(match long_polls {
            0 => none_visible && !fifo && (1..=self.seen).contains(&self.depth),
            _ => none_visible || fifo && self.hold.len() > 0,
        })
    }

    /// Returns the new messages, and how many came in all.
    async fn wave(&mut self, wait: Duration) -> Result<(Vec<Letter>, usize)> {
        let batch = self.queue.service.broker.limits().batch_entries;
        let how = Receive { max: batch, wait, visibility: self.hold.lease() };
        let answers = join_all((0..self.width).map(|_| self.receive(how))).await;

        let (mut letters, mut undead, mut failure) = (Vec::new(), Vec::new(), None);
        let (mut received, mut largest) = (0_usize, 1);
        let queue: Arc<str> = self.queue.info.id.as_str().into();
        for answer in answers {
            let deliveries = answer.map_err(|error| failure = Some(error)).unwrap_or_default();
            for (place, delivery) in deliveries.into_iter().enumerate() {
                received += 1;
                largest = largest.max(delivery.content.size());
                if self.removed.contains(&*delivery.id) {
                    undead.push(delivery.receipt);
                } else if self.hold.add(&delivery, how.visibility) {
                    letters.push((place, Letter(self.queue.service.broker.open_dead_letter(queue.clone(), delivery))));
                }
            }
        }
        self.queue.bulk().delete(&undead).await;
        match failure {
            Some(QueueError::OverLimit(_)) => self.gap = Some(Gap::InFlightLimit),
            Some(error) => return Err(error.into()),
            None => {}
        }

        let fifo = self.queue.info.fifo;
        if fifo {
            // A group is in one answer only. Taking turns lets a small lot span many groups.
            letters.sort_by_key(|(place, _)| *place);
        }
        let letters: Vec<_> = letters.into_iter().map(|(_, letter)| letter).collect();
        let widest = if fifo { FIFO_WAVE_MESSAGES } else { WAVE_MESSAGES }.min(WAVE_BYTES / largest) / batch;
        self.width = (4 * received).div_ceil(batch).min(widest).max(1);
        self.seen += letters.len() as u64;
        self.repeats_in_a_row = if letters.is_empty() { self.repeats_in_a_row + received as u64 } else { 0 };
        if !letters.is_empty() {
            let stale = letters.iter().all(|letter| letter.delivery.sent_at > self.began);
            self.stale_waves = if stale { self.stale_waves + 1 } else { 0 };
        }
        Ok((letters, received))
    }

    async fn receive(&self, how: Receive) -> Result<Vec<Delivery>, QueueError> {
        let (broker, id) = (&self.queue.service.broker, &self.queue.info.id);
        let mut pauses = PAUSES.into_iter();
        loop {
            match (within(CALL_LIMIT, id, broker.receive(id, how)).await, pauses.next()) {
                (Err(QueueError::Unavailable(_)), Some(pause)) => tokio::time::sleep(pause).await,
                (answer, _) => return answer,
            }
        }
    }

    pub(super) async fn delete(&mut self, ids: &[&str]) -> Entries {
        // New arrivals are still of use, then.
        self.stale_waves = 0;
        let receipts = ids.iter().map(|id| self.hold.receipt(id).unwrap_or_default()).collect();
        let queue = &self.queue;
        let results = persistently(receipts, |part| async move { queue.bulk().delete(&part).await }).await;
        for (id, _) in ids.iter().zip(&results).filter(|(_, result)| result.is_ok()) {
            self.hold.forget(id);
            self.removed.insert((*id).into());
        }
        results
    }

    /// Whether the queue has messages that we neither hold nor block.
    pub(super) async fn others_remain(&self) -> Result<bool> {
        if !self.queue.knows_depth() {
            return Ok(true);
        }
        let (depth, held) = (self.queue.describe().await?.depth, self.hold.len());
        // Some may have come back into view since the last receive.
        Ok(held < if self.queue.info.fifo && held > 0 { depth.hidden } else { depth.total() })
    }

    pub(super) async fn finish(self, early: bool) -> Coverage {
        let held = self.hold.len();
        let mut unseen = self.depth.saturating_sub(self.seen);
        if unseen > 0
            && let Ok(info) = self.queue.describe().await
        {
            unseen = unseen.min(info.depth.total().saturating_sub(held));
        }
        let gap = match self.gap {
            _ if early => None,
            Some(gap) => Some(gap),
            None if unseen == 0 => None,
            None if self.queue.info.fifo && held > 0 => Some(Gap::FifoGroups),
            None => Some(Gap::Hidden),
        };
        Coverage { seen: self.seen, unseen, gap, left_hidden: self.hold.release().await }
    }
}
