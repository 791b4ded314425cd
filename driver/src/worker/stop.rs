//! When and why a worker stops.

use std::sync::Arc;

use crate::Timeline;

/// When a worker stops by itself.
#[derive(Clone)]
pub enum Until {
    /// Never.
    Stopped,
    /// When a long poll finds nothing and the queue reports no messages.
    Empty,
    /// When this local queue is empty.
    Drained {
        /// Says when its messages are due.
        timeline: Arc<dyn Timeline>,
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
