//! One comparison: a handler, its traffic, and how its queue and function are set up.

use std::fmt;
use std::time::Duration;

use super::handlers::{COMPARED, Handler};
use super::traffic::Traffic;

#[derive(Clone, Debug)]
pub(super) struct Cell {
    pub(super) handler: Handler,
    pub(super) traffic: Traffic,
    pub(super) fifo: bool,
    /// Whether the function has a route to AWS. Lambda's poller needs none.
    pub(super) reachable: bool,
    pub(super) batch_size: usize,
    pub(super) timeout: Duration,
    pub(super) max_receives: u32,
    /// `BACKSTOP_MODE`, where it is not left to its default.
    pub(super) mode: Option<&'static str>,
}

impl Cell {
    /// On a standard queue, set up as AWS advises.
    pub(super) fn new(handler: Handler, traffic: Traffic) -> Self {
        let timeout = Duration::from_secs(30);
        Self { handler, traffic, fifo: false, reachable: true, batch_size: 10, timeout, max_receives: 5, mode: None }
    }

    /// Every handler with every kind of traffic, on both kinds of queue, with a route to AWS and without.
    pub(super) fn all() -> Vec<Self> {
        let mut cells = Vec::new();
        for handler in COMPARED {
            for traffic in Traffic::compared() {
                for (fifo, reachable) in [(false, true), (false, false), (true, true), (true, false)] {
                    cells.push(Self { fifo, reachable, ..Self::new(handler, traffic.clone()) });
                }
            }
        }
        cells
    }

    /// The queue's visibility timeout.
    pub(super) fn visibility(&self) -> Duration {
        self.timeout * 6
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queue = if self.fifo { "fifo" } else { "standard" };
        let route = if self.reachable { "reachable" } else { "unreachable" };
        write!(f, "{} {} {queue} {route}", self.handler.name, self.traffic.name)
    }
}
