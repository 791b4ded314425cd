//! The names of the topics that Backstop keeps for one group's use of one topic.

use std::hash::Hasher;
use std::time::Duration;

use fnv::FnvHasher;

/// Each retry topic's last word, and the longest delay that it takes. Delays of one size share a topic,
/// so that no short wait stands behind a long one.
const TIERS: [(&str, Duration); 5] = [
    ("retry-10s", Duration::from_secs(10)),
    ("retry-1m", Duration::from_mins(1)),
    ("retry-10m", Duration::from_mins(10)),
    ("retry-1h", Duration::from_hours(1)),
    ("retry-long", Duration::MAX),
];
/// These leave room in Kafka's 249 characters for the prefix, a hash and the last word.
const LONGEST_GROUP: usize = 80;
const LONGEST_SOURCE: usize = 130;

/// A source topic, and the topics that only one of its groups reads.
///
/// They start with `backstop.GROUP.`, so one prefix grants access to them all, and a consumer that
/// subscribes to `orders.*` does not get them.
///
/// ```
/// let topics = backstop_kafka::Topics::of("orders", "billing");
/// assert_eq!(topics.dead_letters, "backstop.billing.orders.dlq");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topics {
    /// The user's topic.
    pub source: String,
    /// Parked records.
    pub dead_letters: String,
    /// Redriven records, which run at once.
    pub replay: String,
    /// Copies that wait for a retry, from the shortest delays to the longest.
    pub retries: [String; TIERS.len()],
    /// The group's store, which is compacted.
    pub state: String,
    /// The progress that is too much for a commit's metadata. It is compacted.
    pub progress: String,
}

impl Topics {
    /// The topics of `group`'s use of `source`.
    pub fn of(source: &str, group: &str) -> Self {
        let stem = stem(source, group);
        let named = |last_word: &str| format!("backstop.{stem}.{last_word}");
        Self {
            source: source.into(),
            dead_letters: named("dlq"),
            replay: named("replay"),
            retries: TIERS.map(|(last_word, _)| named(last_word)),
            state: named("state"),
            progress: named("progress"),
        }
    }

    /// Those whose records go to the handler: the source, the replay topic, and then the retry topics.
    pub fn consumed(&self) -> impl Iterator<Item = &str> {
        [&self.source, &self.replay].into_iter().chain(&self.retries).map(String::as_str)
    }

    /// Where a copy waits out `delay`.
    pub(crate) fn for_delay(&self, delay: Duration) -> &str {
        match delay.is_zero() {
            true => &self.replay,
            false => &self.retries[TIERS.partition_point(|(_, longest)| *longest < delay)],
        }
    }
}

/// `GROUP.TOPIC`, with a hash wherever that alone could also stand for another pair.
fn stem(source: &str, group: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || "_-".contains(c) { c } else { '-' };
    let short_group: String = group.chars().map(legal).take(LONGEST_GROUP).collect();
    let short_source: String = source.chars().take(LONGEST_SOURCE).collect();
    if short_group == group && short_source == source {
        return format!("{group}.{source}");
    }
    format!("{short_group}-{:08x}.{short_source}", stable_hash(format!("{source}@{group}").as_bytes()) as u32)
}

/// FNV-1a. Topic names and commits hold it, so it may never change.
pub(crate) fn stable_hash(bytes: &[u8]) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topic_name::is_topic_name;

    #[test]
    fn every_pair_gets_legal_names_of_its_own() {
        let (long, longer) = ("x".repeat(248), "x".repeat(249));
        let pairs =
            [("b.c", "a"), ("c", "a.b"), ("c", "a b"), ("c", "a-b"), ("c", "é"), (&long, &long), (&longer, &long)];
        let names = pairs.map(|(source, group)| Topics::of(source, group).retries[4].clone());
        assert!(names.iter().all(|name| is_topic_name(name)), "{names:?}");
        assert_eq!(std::collections::HashSet::from(names).len(), pairs.len());
    }

    #[test]
    fn a_delay_goes_to_the_shortest_tier_that_holds_it() {
        let topics = Topics::of("t", "g");
        let last_words = [0, 1, 10, 11, 3600, 3601]
            .map(|seconds| topics.for_delay(Duration::from_secs(seconds)).trim_start_matches("backstop.g.t."));
        assert_eq!(last_words, ["replay", "retry-10s", "retry-10s", "retry-1m", "retry-1h", "retry-long"]);
    }
}
