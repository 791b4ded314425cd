//! The names of Backstop's own queues, and the names that people give dead-letter queues.

use std::time::Duration;

use sha2::{Digest, Sha256};

const DELAY_MARK: &str = ".backstop.delay.";
/// Leaves room for any ending within AMQP's 255 bytes.
const LONGEST_STEM: usize = 220;

/// One of a source's delay queues. Each holds its messages twice as long as the last, since RabbitMQ
/// expires only the head of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rung(u32);

impl Rung {
    const HIGHEST: u32 = 15;

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..=Self::HIGHEST).map(Self)
    }

    /// The longest that fits in `delay`, or else the shortest.
    pub(crate) fn within(delay: Duration) -> Self {
        Self(delay.as_secs().max(1).ilog2().min(Self::HIGHEST))
    }

    pub(crate) fn delay(self) -> Duration {
        Duration::from_secs(1 << self.0)
    }

    pub(crate) fn queue(self, source: &str) -> String {
        format!("{}{DELAY_MARK}{}s", stem(source), self.delay().as_secs())
    }
}

/// Where a source's backlog waits out an outage. Its name falls under the permissions of the delay queues.
pub(crate) fn shelter_of(source: &str) -> String {
    format!("{}{DELAY_MARK}shelter", stem(source))
}

/// Where an ordered source has a spare copy of its first message.
pub(crate) fn spares_of(source: &str) -> String {
    format!("{}{DELAY_MARK}spare", stem(source))
}

pub(crate) fn is_delay_queue(name: &str) -> bool {
    name.contains(DELAY_MARK)
}

/// The dead-letter queue that Backstop makes for a source that has none.
pub(crate) fn own_dead_letter_queue(source: &str) -> String {
    format!("{}.dlq", stem(source))
}

/// The names that a source's dead-letter queue commonly has.
pub(crate) fn usual_dead_letter_queues(source: &str) -> impl Iterator<Item = String> {
    [".dlq", "-dlq", "_dlq", "_error"].into_iter().map(|end| format!("{}{end}", stem(source)))
}

pub(crate) fn is_named_dead(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(['.', '-', '_', ':', '/']).collect();
    matches!(
        words[..],
        [.., "dlq" | "dead" | "deadletter" | "deadletters" | "error" | "errors" | "skipped" | "xq"]
            | [.., "dead", "letter" | "letters"]
            | [.., "dead", "letter", "queue"]
            | ["dlq" | "error", ..]
    )
}

fn stem(source: &str) -> String {
    if source.len() <= LONGEST_STEM {
        return source.to_owned();
    }
    let start = &source[..source.floor_char_boundary(LONGEST_STEM - 17)];
    format!("{start}-{}", hex::encode(&Sha256::digest(source)[..8]))
}
