//! One subscription's messages, with their leases, attempts and order.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

/// The service's own are about this long, which is what fills a request.
const ACK_ID_BYTES: usize = 190;
/// The service cuts a key's batch wherever it likes.
const KEY_BATCH: usize = 4;

pub(crate) struct Subscription {
    pub(crate) settings: Value,
    /// By the order in which they were published.
    entries: BTreeMap<u64, Entry>,
}

struct Entry {
    message: Value,
    deliveries: u64,
    /// When its lease ends, in milliseconds, if it is out.
    leased_until: Option<u64>,
    /// It is done, but comes again if an earlier message of its key does.
    acked: bool,
}

impl Subscription {
    pub(crate) fn new(settings: Value) -> Self {
        Self { settings, entries: BTreeMap::new() }
    }

    /// Knows one kind of filter: `attributes.NAME = "VALUE"`.
    pub(crate) fn offer(&mut self, number: u64, message: &Value) {
        let filter = self.settings["filter"].as_str().and_then(|filter| filter.split_once(" = "));
        let passes = |(name, value): (&str, &str)| {
            message["attributes"][name.trim_start_matches("attributes.")] == value.trim_matches('"')
        };
        if filter.is_none_or(passes) {
            self.entries
                .insert(number, Entry { message: message.clone(), deliveries: 0, leased_until: None, acked: false });
        }
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.entries.len()
    }

    /// Ends the leases that have run out. Returns the messages that have had `max_attempts`, with their counts.
    pub(crate) fn lapse(&mut self, max_attempts: Option<u64>, now: u64) -> Vec<(Value, u64)> {
        let (ordered, mut restarted, mut spent) = (self.is_ordered(), HashSet::new(), Vec::new());
        self.entries.retain(|_, entry| {
            let key = entry.key(ordered).map(str::to_owned);
            let lapsed = !entry.acked && entry.leased_until.is_some_and(|until| until <= now);
            if !lapsed && !key.as_ref().is_some_and(|key| restarted.contains(key)) {
                return true;
            }
            restarted.extend(key);
            (entry.leased_until, entry.acked) = (None, false);
            let is_spent = max_attempts.is_some_and(|most| entry.deliveries >= most);
            if is_spent {
                spent.push((entry.message.clone(), entry.deliveries));
            }
            !is_spent
        });
        spent
    }

    pub(crate) fn pull(&mut self, max: usize, counts: bool, now: u64) -> Vec<Value> {
        let (ordered, deadline) = (self.is_ordered(), self.settings["ackDeadlineSeconds"].as_u64().unwrap());
        let (mut room_of_key, mut received) = (HashMap::new(), Vec::new());
        for (number, entry) in &mut self.entries {
            let is_out = entry.leased_until.is_some();
            if let Some(key) = entry.key(ordered) {
                // A key has one batch out at a time.
                let room = room_of_key.entry(key.to_owned()).or_insert(if is_out { 0 } else { KEY_BATCH });
                let Some(less) = room.checked_sub(1) else { continue };
                *room = less;
            }
            if is_out || received.len() == max {
                continue;
            }
            entry.deliveries += 1;
            entry.leased_until = Some(now + deadline * 1000);
            let mut answer = json!({ "ackId": entry.ack_id(*number), "message": entry.message });
            if counts {
                answer["deliveryAttempt"] = entry.deliveries.into();
            }
            received.push(answer);
        }
        received
    }

    /// False if the ack id has expired, in which case nothing happens.
    pub(crate) fn set_deadline(&mut self, ack_id: &str, until: u64) -> bool {
        self.leased(ack_id).map(|entry| entry.leased_until = Some(until)).is_some()
    }

    /// False if the ack id has expired, in which case nothing happens.
    pub(crate) fn acknowledge(&mut self, ack_id: &str) -> bool {
        self.leased(ack_id).map(|entry| entry.acked = true).is_some()
    }

    /// Drops what is acknowledged and has nothing of its key ahead of it.
    pub(crate) fn tidy(&mut self) {
        let (ordered, mut blocked) = (self.is_ordered(), HashSet::new());
        self.entries.retain(|_, entry| match entry.key(ordered) {
            Some(key) if !entry.acked => {
                blocked.insert(key.to_owned());
                true
            }
            Some(key) => blocked.contains(key),
            None => !entry.acked,
        });
    }

    fn leased(&mut self, ack_id: &str) -> Option<&mut Entry> {
        let number = ack_id.split('-').next()?.parse().ok()?;
        self.entries.get_mut(&number).filter(|entry| entry.leased_until.is_some() && entry.ack_id(number) == ack_id)
    }

    fn is_ordered(&self) -> bool {
        self.settings["enableMessageOrdering"] == true
    }
}

impl Entry {
    fn key(&self, ordered: bool) -> Option<&str> {
        self.message["orderingKey"].as_str().filter(|key| ordered && !key.is_empty())
    }

    fn ack_id(&self, number: u64) -> String {
        format!("{:x<ACK_ID_BYTES$}", format!("{number}-{}-", self.deliveries))
    }
}
