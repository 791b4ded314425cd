//! Why a queue is opened.

/// What a command will do with a queue, which decides what its broker may set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Read its settings, its depth or its dead letters.
    Look,
    /// Send to it as a producer.
    Send,
    /// Handle its messages.
    Consume,
    /// Replay, delete or import dead letters.
    Replay,
}

impl Purpose {
    /// Whether the broker may make the retry and dead-letter queues that are missing.
    pub fn may_make_queues(self) -> bool {
        matches!(self, Self::Consume | Self::Replay)
    }
}
