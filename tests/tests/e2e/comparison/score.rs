//! What a run cost.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::cell::Cell;
use super::dependency::Books;
use super::handlers::WRITES_OUTPUT;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Score {
    /// Messages that have gone from both queues with their work undone, or their output overwritten.
    pub(super) lost: usize,
    /// Charges beyond the first of each order.
    pub(super) repeated: usize,
    pub(super) healthy_dead_letters: usize,
    pub(super) invocations: usize,
}

impl Score {
    /// Counts once the queue is empty, given the bodies of the dead letters.
    pub(super) fn count(cell: &Cell, books: &Books, dead_letters: &[String], invocations: usize) -> Self {
        let orders = &cell.traffic.orders;
        let dead: BTreeSet<usize> = dead_letters.iter().map(|body| order_in(body)).collect();
        let done: BTreeSet<usize> = match cell.handler {
            WRITES_OUTPUT => books.outputs.values().flatten().copied().collect(),
            _ => books.charges.keys().copied().collect(),
        };
        Self {
            lost: orders.len() - done.union(&dead).count(),
            repeated: books.charges.values().map(|times| times - 1).sum(),
            healthy_dead_letters: dead.iter().filter(|&&order| orders[order].is_healthy()).count(),
            invocations,
        }
    }

    /// The three measures in which Backstop must do no worse.
    pub(super) fn harms(&self) -> [usize; 3] {
        [self.lost, self.repeated, self.healthy_dead_letters]
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lost, repeated, healthy_dead_letters: dead, invocations } = self;
        write!(f, "{lost} lost, {repeated} repeated, {dead} healthy dead letters in {invocations} invocations")
    }
}

pub(super) fn order_in(body: &str) -> usize {
    serde_json::from_str::<Value>(body).unwrap()["order"].as_u64().unwrap() as usize
}

/// A cell's two scores.
#[derive(Clone, Debug)]
pub(super) struct Comparison {
    pub(super) cell: Cell,
    pub(super) plain: Score,
    pub(super) wrapped: Score,
}

impl Comparison {
    /// Where nothing goes wrong, needing more invocations is worse too.
    pub(super) fn is_worse(&self) -> bool {
        let harms_more = self.wrapped.harms().into_iter().zip(self.plain.harms()).any(|(ours, plain)| ours > plain);
        let is_calm = self.cell.traffic.orders.iter().all(|order| order.trouble.is_none());
        harms_more || (is_calm && self.wrapped.invocations > self.plain.invocations)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.is_worse() { "WORSE" } else { "ok" };
        write!(f, "{verdict}: {}. Plain: {}. Backstop: {}.", self.cell, self.plain, self.wrapped)
    }
}
