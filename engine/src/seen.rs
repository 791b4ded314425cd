//! A bounded memory of the messages that this instance has put back.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroUsize;

use lru::LruCache;

use crate::Timestamp;

const MOST_TROUBLED: NonZeroUsize = NonZeroUsize::new(40_000).unwrap();
/// As many as fit in a table of 2^15 places.
const HELD_IN_A_GENERATION: usize = 28_000;

/// What this instance has itself seen of a message's receives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    /// Handler calls that failed, quick retries among them.
    pub(crate) failed_calls: u32,
    /// Receives that ended in a failure.
    pub(crate) failed_receives: u32,
    /// Receives on which the handler was not blamed.
    pub(crate) idle_receives: u32,
    /// Calls that went wrong as a whole, which may have been a neighbour's fault.
    pub(crate) doubtful_calls: u32,
    /// Calls that were still running when their time ran out.
    pub(crate) overruns: u32,
    pub(crate) first_failure_at: Option<Timestamp>,
    pub(crate) last_failure_at: Option<Timestamp>,
}

#[derive(Debug)]
pub(crate) struct Memory {
    troubled: LruCache<String, Seen>,
    /// An outage holds whole backlogs, so a message that was only held costs a hash and its count of idle
    /// receives. Two that share a hash are taken for each other, which at worst costs an extra attempt.
    held: HashMap<u32, u32>,
    /// The generation before, which is forgotten when `held` is full.
    held_earlier: HashMap<u32, u32>,
}

impl Memory {
    pub(crate) fn new() -> Self {
        Self { troubled: LruCache::sparse(MOST_TROUBLED), held: Default::default(), held_earlier: Default::default() }
    }

    /// Takes out what is known of a message.
    pub(crate) fn recall(&mut self, id: &str) -> Seen {
        // Healthy traffic pays for no hash.
        if self.troubled.is_empty() && self.held.is_empty() && self.held_earlier.is_empty() {
            return Seen::default();
        }
        self.troubled.pop(id).unwrap_or_else(|| {
            let hash = short_hash(id);
            let idle_receives = self.held.remove(&hash).or_else(|| self.held_earlier.remove(&hash));
            only_held(idle_receives.unwrap_or_default())
        })
    }

    pub(crate) fn remember(&mut self, id: &str, seen: Seen) {
        if seen != only_held(seen.idle_receives) {
            self.troubled.put(id.to_owned(), seen);
            return;
        }
        if self.held.len() >= HELD_IN_A_GENERATION {
            self.held_earlier = std::mem::take(&mut self.held);
        }
        self.held.insert(short_hash(id), seen.idle_receives);
    }
}

fn only_held(idle_receives: u32) -> Seen {
    Seen { idle_receives, ..Seen::default() }
}

fn short_hash(id: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_held_backlog_pushes_out_only_its_own_oldest() {
        let (mut memory, failed) = (Memory::new(), Seen { failed_calls: 2, ..Seen::default() });
        memory.remember("failed", failed);
        (0..100_000).for_each(|number| memory.remember(&format!("held-{number}"), only_held(3)));
        let recalled = ["failed", "held-0", "held-70000", "held-99999", "held-99999"].map(|id| memory.recall(id));
        assert_eq!(recalled, [failed, only_held(0), only_held(3), only_held(3), only_held(0)]);
    }
}
