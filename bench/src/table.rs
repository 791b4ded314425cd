//! Markdown tables, and the figures in them.

use std::time::Duration;

pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub(crate) fn new(columns: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self(Vec::new());
        table.row(columns);
        table
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.0.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }

    pub(crate) fn print(&self) {
        let width = |column: usize| self.0.iter().filter_map(|row| row.get(column)).map(|c| c.chars().count()).max();
        let widths: Vec<usize> = (0..).map_while(width).collect();
        let rule = widths.iter().map(|width| "-".repeat(*width)).collect();
        for row in self.0[..1].iter().chain([&rule]).chain(&self.0[1..]) {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            println!("| {} |", cells.join(" | "));
        }
        println!();
    }
}

/// Milliseconds, to about three figures.
pub(crate) fn millis(span: Duration) -> String {
    let millis = span.as_secs_f64() * 1000.0;
    let decimals = [100.0, 10.0, 1.0].iter().filter(|step| millis < **step).count();
    format!("{millis:.decimals$} ms")
}

/// A peer's time, and its ratio to ours.
pub(crate) fn against(peer: Duration, ours: Duration) -> String {
    format!("{} ({:.2}x)", millis(peer), peer.div_duration_f64(ours))
}

/// A row of times in which Backstop's comes first.
pub(crate) fn times_row(label: impl ToString, times: &[Duration]) -> Vec<String> {
    let peers = times[1..].iter().map(|peer| against(*peer, times[0]));
    [label.to_string(), millis(times[0])].into_iter().chain(peers).collect()
}

pub(crate) fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
