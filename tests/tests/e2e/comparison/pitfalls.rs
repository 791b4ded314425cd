//! Particular ways in which a wrapper can do harm, each set up to show it at its worst.

use std::time::Duration;

use super::cell::Cell;
use super::handlers::{AT_ONCE, FORGETS_TO_AWAIT, Handler, LISTS_FAILURES, LOOPS, WRITES_OUTPUT};
use super::run;
use super::score::{Comparison, Score};
use super::traffic::{Traffic, Trouble};

/// Gives Backstop's score.
#[track_caller]
fn assert_no_worse(cell: Cell) -> Score {
    let comparison = Comparison { plain: run::plain(&cell), wrapped: run::wrapped(&cell), cell };
    eprintln!("{comparison}");
    assert!(!comparison.is_worse(), "{comparison}");
    comparison.wrapped
}

#[track_caller]
fn assert_harmless(cell: Cell) {
    assert_eq!(assert_no_worse(cell).harms(), [0, 0, 0]);
}

fn taking(millis: u64, handler: Handler) -> Handler {
    Handler { takes: Duration::from_millis(millis), ..handler }
}

#[test]
fn an_output_named_after_the_request_holds_every_record() {
    assert_harmless(Cell::new(WRITES_OUTPUT, Traffic::backlog(10)));
}

#[test]
fn large_batches_that_run_at_once_keep_their_pace() {
    let cell = Cell::new(AT_ONCE, Traffic::backlog(600));
    assert_harmless(Cell { batch_size: 200, timeout: Duration::from_secs(6), ..cell });
}

#[test]
fn slow_records_that_run_at_once_are_not_started_and_then_killed() {
    let cell = Cell::new(taking(2000, AT_ONCE), Traffic::backlog(10));
    assert_harmless(Cell { timeout: Duration::from_secs(10), ..cell });
}

#[test]
fn slow_fifo_records_that_run_at_once_are_not_parked() {
    let cell = Cell::new(taking(2000, AT_ONCE), Traffic::backlog(10));
    assert_harmless(Cell { fifo: true, timeout: Duration::from_secs(10), max_receives: 2, ..cell });
}

#[test]
fn a_handler_that_needs_most_of_its_timeout_finishes() {
    let cell = Cell::new(taking(3500, LOOPS), Traffic::backlog(3));
    assert_harmless(Cell { batch_size: 1, timeout: Duration::from_secs(4), ..cell });
}

#[test]
fn failures_listed_with_no_error_outlast_a_short_partial_outage() {
    let steady = Traffic::bursts(30, 10, Duration::from_secs(3));
    let traffic = steady.troubling(100, Trouble::UnavailableUntil(Duration::from_secs(90)));
    assert_harmless(Cell::new(taking(10, LISTS_FAILURES), traffic));
}

#[test]
fn a_stray_rejection_does_not_park_its_neighbour() {
    let traffic = Traffic::backlog(3).troubling_order(0, Trouble::NoticeRefusedOnce);
    for entry in ["stray.handler", "stray.reported"] {
        let cell = Cell::new(Handler { entry, ..FORGETS_TO_AWAIT }, traffic.clone());
        assert_eq!(assert_no_worse(cell).healthy_dead_letters, 0);
    }
}

#[test]
fn a_hanging_dependency_does_not_empty_a_fifo_queue() {
    let traffic = Traffic::backlog(20).in_groups(20).troubling(20, Trouble::HangsUntil(Duration::from_mins(5)));
    assert_harmless(Cell { fifo: true, timeout: Duration::from_secs(3), ..Cell::new(LOOPS, traffic) });
}

#[test]
fn in_batch_mode_a_hanging_record_takes_no_others_with_it() {
    let traffic = Traffic::backlog(3).in_groups(20).troubling_order(0, Trouble::AlwaysHangs);
    let cell = Cell { mode: Some("batch"), fifo: true, ..Cell::new(LOOPS, traffic) };
    assert_eq!(run::wrapped(&cell).healthy_dead_letters, 0);
}
