//! When and why a worker stops.

use crate::Embedded;

/// When a worker stops by itself.
#[derive(Clone)]
pub enum Until {
    /// Never.
    Stopped,
    /// When a long poll finds nothing and the queue reports no messages.
    Empty,
    /// When this embedded queue is empty.
    Drained {
        /// The file that holds the queue.
        file: Embedded,
        /// Whether to move its clock past each wait.
        skip_waits: bool,
    },
}

/// Why a worker stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The queue is empty.
    Empty,
    /// It was told to.
    Asked,
    /// Waits were being skipped, and every attempt kept failing.
    Outage,
}
