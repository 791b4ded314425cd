//! The same handlers and traffic with and without `backstop-wrap`. docs/understand/comparison.md has the method.

mod cell;
mod dependency;
mod handlers;
mod instance;
mod pitfalls;
mod run;
mod score;
mod silence;
mod table;
mod traffic;

use std::{env, thread};

use parking_lot::Mutex;

use cell::Cell;
use score::Comparison;

/// A run mostly waits for its function, so more of them go at once than there are cores.
const RUNS_AT_ONCE: usize = 8;

#[test]
fn backstop_is_no_worse_in_any_cell() {
    let wanted = env::var("COMPARE").unwrap_or_default();
    let is_wanted = |cell: &Cell| wanted.split_whitespace().all(|word| cell.to_string().split(' ').any(|w| w == word));
    let cells: Vec<Cell> = Cell::all().into_iter().filter(is_wanted).collect();
    assert!(!cells.is_empty(), "no cell has all the words in COMPARE={wanted:?}");

    let comparisons = compare_all(&cells);

    let worse: Vec<String> = comparisons.iter().filter(|each| each.is_worse()).map(ToString::to_string).collect();
    assert!(worse.is_empty(), "{} of {} cells:\n{}", worse.len(), cells.len(), worse.join("\n"));
    for calm in comparisons.iter().filter(|each| each.cell.traffic.name == "healthy") {
        assert_eq!(calm.plain.harms(), [0, 0, 0], "the handler itself is broken: {calm}");
    }
    if wanted.trim().is_empty() {
        if env::var_os("COMPARE_WRITE").is_some() {
            table::write_doc(&comparisons);
        }
        table::assert_doc_is_current(&comparisons);
    }
}

fn compare_all(cells: &[Cell]) -> Vec<Comparison> {
    // Only Backstop needs the route that some cells lack, so cells that differ in nothing else share a plain run.
    let alike = |a: &Cell, b: &Cell| (a.handler, a.traffic.name, a.fifo) == (b.handler, b.traffic.name, b.fifo);
    let waiting = Mutex::new(cells.chunk_by(alike));
    let next = || waiting.lock().next();
    let comparisons = Mutex::new(Vec::new());
    let work = || {
        while let Some(twins) = next() {
            let plain = run::plain(&twins[0]);
            for cell in twins {
                let comparison = Comparison { cell: cell.clone(), plain, wrapped: run::wrapped(cell) };
                eprintln!("{comparison}");
                comparisons.lock().push(comparison);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..RUNS_AT_ONCE {
            scope.spawn(work);
        }
    });
    comparisons.into_inner()
}
