//! The messages that this process has pulled and not finished with. It makes no requests.
//!
//! A message with no order to keep waits on Google's side, and only its lease is kept here. An ordered
//! one stays here whole, with the rest of its key: handing it back would spend an attempt of each
//! message behind it, and bring back those that were done.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::time::Duration;

use backstop_driver::{Backlog, Error, Hide, Receive, Result};
use backstop_engine::{Delivery, Timestamp};
use lru::LruCache;

use super::lease::{KEPT, Lane, Lease};

/// While ordered messages of this size or number are waiting, no more are pulled.
const MOST_BYTES: usize = 256 << 20;
const MOST_MESSAGES: usize = 100_000;
const MOST_REMEMBERED: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

pub(super) struct Holdings {
    /// By the id of the delivery.
    leases: HashMap<String, Lease>,
    /// Pulled, with no order to keep, and not yet given out.
    fresh: VecDeque<Delivery>,
    ordered: Backlog<()>,
    handouts: u64,
    /// When each unfinished message was first given out here. Google does not say when it was first delivered.
    first_given: LruCache<String, Timestamp>,
}

impl Default for Holdings {
    fn default() -> Self {
        Self {
            leases: HashMap::new(),
            fresh: VecDeque::new(),
            ordered: Backlog::default(),
            handouts: 0,
            first_given: LruCache::sparse(MOST_REMEMBERED),
        }
    }
}

impl Holdings {
    /// Takes in a pulled message. Returns false if it has come early, so that its deadline needs setting.
    pub(super) fn admit(&mut self, delivery: Delivery, mut lease: Lease, waits_here: bool, now: Timestamp) -> bool {
        // Leases are best effort, so Google may send again what is still running or waiting here.
        if let Some(known) = self.leases.get_mut(&delivery.id).filter(|known| known.wanted_until > now) {
            known.continue_as(lease);
            return known.wanted_until == KEPT;
        }
        let is_due = lease.wanted_until <= now;
        let id = delivery.id.clone();
        if is_due {
            lease.wanted_until = KEPT;
            match waits_here {
                true => self.ordered.push(delivery, (), true, now),
                false => self.fresh.push_back(delivery),
            }
        }
        self.leases.insert(id, lease);
        is_due
    }

    /// Counts a copy that has just been published as waiting, until it is pulled.
    pub(super) fn expect(&mut self, id: String, due: Timestamp) {
        self.leases.entry(id).or_insert_with(|| Lease::awaited(due));
    }

    /// Gives out what is due. Also returns the ids of those whose leases are longer than was asked for.
    pub(super) fn give_out(&mut self, how: Receive, now: Timestamp) -> (Vec<Delivery>, Vec<String>) {
        let mut deliveries = self.ordered.take(how, now);
        let in_order = deliveries.len();
        deliveries.extend(self.fresh.drain(..self.fresh.len().min(how.max - in_order)));
        let mut too_long = Vec::new();
        for (place, delivery) in deliveries.iter_mut().enumerate() {
            let Some(lease) = self.leases.get_mut(&delivery.id) else { continue };
            delivery.first_received_at = *self.first_given.get_or_insert(delivery.id.clone(), || now);
            self.handouts += 1;
            lease.handout = self.handouts;
            let backlog_receipt =
                std::mem::replace(&mut delivery.receipt, format!("{}#{}", delivery.id, lease.handout));
            if place < in_order {
                lease.backlog_receipt = Some(backlog_receipt);
                continue;
            }
            lease.wanted_until = now + how.visibility;
            if lease.outlasts_its_use() {
                too_long.push(delivery.id.clone());
            }
        }
        (deliveries, too_long)
    }

    /// Returns the message's id if Google must be told.
    pub(super) fn hide(&mut self, change: &Hide, now: Timestamp) -> Result<Option<String>> {
        let id = self.id_of(&change.receipt)?;
        let lease = self.leases.get_mut(&id).ok_or_else(|| stale(&change.receipt))?;
        match &lease.backlog_receipt {
            Some(receipt) => {
                self.ordered.hide(&Hide { receipt: receipt.clone(), duration: change.duration }, now)?;
                Ok(None)
            }
            None => {
                lease.wanted_until = now + change.duration;
                Ok(Some(id))
            }
        }
    }

    /// Of messages that are put back together, those that failed and that nothing else counts. The rest of a key
    /// only waits. Each comes with its id, when it was first given out, and its wait.
    pub(super) fn uncounted_failures(&self, changes: &[&Hide]) -> Vec<(String, Timestamp, Duration)> {
        let mut keys = HashSet::new();
        let failure = |change: &&Hide| {
            let id = self.id_of(&change.receipt).ok()?;
            let is_first = keys.insert(self.leases.get(&id)?.uncounted_key.as_ref()?);
            let first_given = *self.first_given.peek(&id)?;
            (is_first && !change.duration.is_zero()).then_some((id, first_given, change.duration))
        };
        changes.iter().filter_map(failure).collect()
    }

    /// The id of the message that was last given out with this receipt.
    pub(super) fn id_of(&self, receipt: &str) -> Result<String> {
        let is_current = |(id, handout): &(&str, &str)| {
            self.leases.get(*id).is_some_and(|lease| lease.handout > 0 && handout.parse() == Ok(lease.handout))
        };
        receipt.rsplit_once('#').filter(is_current).map(|(id, _)| id.to_owned()).ok_or_else(|| stale(receipt))
    }

    pub(super) fn lease(&mut self, id: &str) -> Option<&mut Lease> {
        self.leases.get_mut(id)
    }

    /// Forgets a message that has been acknowledged, which lets its key go on.
    pub(super) fn finish(&mut self, id: &str) {
        self.first_given.pop(id);
        if let Some(receipt) = self.leases.remove(id).and_then(|lease| lease.backlog_receipt) {
            self.ordered.remove(&receipt).ok();
        }
    }

    /// Stops keeping messages in memory: all of them, or only those whose leases `is_let_go` picks, with the rest
    /// of their keys. Returns their ids.
    pub(super) fn let_go(&mut self, is_let_go: impl Fn(&Lease) -> bool, now: Timestamp) -> Vec<String> {
        let is_picked = |delivery: &Delivery| self.leases.get(&delivery.id).is_some_and(&is_let_go);
        let mut ids: Vec<_> =
            self.fresh.iter().filter(|fresh| is_picked(fresh)).map(|fresh| fresh.id.clone()).collect();
        self.fresh.retain(|fresh| !is_picked(fresh));
        let mut dropped = self.ordered.drop_where(|delivery, ()| is_picked(delivery));
        let keys: HashSet<_> = dropped.iter().filter_map(|(delivery, ())| delivery.content.group.clone()).collect();
        dropped.extend(
            self.ordered
                .drop_where(|delivery, ()| delivery.content.group.as_ref().is_some_and(|key| keys.contains(key))),
        );
        ids.extend(dropped.into_iter().map(|(delivery, ())| delivery.id));
        for id in &ids {
            if let Some(lease) = self.leases.get_mut(id) {
                (lease.wanted_until, lease.handout, lease.backlog_receipt) = (now, 0, None);
            }
        }
        ids
    }

    /// Forgets the leases that ended more than `grace` ago, and returns the ids of those to renew.
    pub(super) fn due_for_renewal(&mut self, grace: Duration, now: Timestamp) -> Vec<String> {
        // Another worker may have these by now.
        let is_lost = |lease: &Lease| lease.wanted_until == KEPT && lease.has_ended(now);
        if self.leases.values().any(is_lost) {
            self.let_go(is_lost, now);
        }
        self.leases.retain(|_, lease| !lease.has_ended(now - grace));
        self.leases.iter().filter(|(_, lease)| lease.needs_renewal(now)).map(|(id, _)| id.clone()).collect()
    }

    /// When an ordered message is next due.
    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.ordered.next_due()
    }

    /// How many messages it keeps whole.
    pub(super) fn in_memory(&self) -> usize {
        self.fresh.len() + self.ordered.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.ordered.bytes() >= MOST_BYTES || self.ordered.len() >= MOST_MESSAGES
    }

    /// How many messages are running or waiting, or should soon be back.
    pub(super) fn len(&self) -> usize {
        self.leases.len()
    }

    /// Sorts messages into requests: by lane and by what `detail` gives, each with its id and ack id.
    pub(super) fn requests<D: Ord>(
        &self,
        ids: &[String],
        detail: impl Fn(&Lease) -> D,
    ) -> BTreeMap<(Lane, D), Vec<(String, String)>> {
        let mut requests = BTreeMap::<_, Vec<_>>::new();
        for (id, lease) in ids.iter().filter_map(|id| Some((id, self.leases.get(id)?))) {
            requests.entry((lease.lane, detail(lease))).or_default().push((id.clone(), lease.ack_id.clone()));
        }
        requests
    }
}

pub(super) fn stale(receipt: &str) -> Error {
    Error::Invalid(format!("the receipt {receipt} is stale: the message is gone or was received again"))
}
