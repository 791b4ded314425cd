//! Runs over time, as rows of bars on one scale.

use std::fmt::{self, Display};
use std::time::Duration;

use backstop_engine::format_duration;
use backstop_sim::{Outage, Sample, Summary};

const COLUMNS: u32 = 56;
const LABEL_WIDTH: usize = 14;
const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A column's value, from the samples at its start and its end.
type Reading = fn(&Sample, &Sample) -> u64;

const SERIES: [(&str, Reading); 4] = [
    ("On the queue", |start, end| start.queued.max(end.queued)),
    ("Handled", |_, end| end.handled),
    ("Dead letters", |_, end| end.dead_letters),
    ("Handler calls in each step", |start, end| end.handler_calls - start.handler_calls),
];

pub(super) struct Chart<'a> {
    pub(super) runs: [(&'a str, &'a Summary); 2],
    pub(super) outage: Option<&'a Outage>,
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ends = self.runs.iter().map(|(_, run)| run.finished).chain(self.outage.map(Outage::end));
        let span = ends.max().unwrap_or_default();
        let edge = |column: u32| span * column / COLUMNS;
        for (title, read) in SERIES {
            let values = |run: &Summary| -> Vec<u64> {
                (0..COLUMNS)
                    .map(|column| read(&sample_at(run, edge(column)), &sample_at(run, edge(column + 1))))
                    .collect()
            };
            let rows = self.runs.map(|(name, run)| (name, values(run)));
            let peak = rows.iter().flat_map(|(_, values)| values).copied().max().unwrap_or(0);
            writeln!(f, "{title}, up to {peak}")?;
            for (name, values) in rows {
                let bars: String =
                    values.iter().map(|value| BARS[(value * 8).div_ceil(peak.max(1)) as usize]).collect();
                writeln!(f, "{:LABEL_WIDTH$}{bars}", format!("  {name}"))?;
            }
        }
        if let Some(outage) = self.outage {
            let mark =
                |column| if edge(column + 1) > outage.start && edge(column) < outage.end() { '━' } else { ' ' };
            writeln!(f, "{:LABEL_WIDTH$}{}", "Outage", (0..COLUMNS).map(mark).collect::<String>().trim_end())?;
        }
        let (middle, end, half) = (format_duration(span / 2), format_duration(span), COLUMNS as usize / 2);
        let quarter = half / 2;
        writeln!(f, "{:LABEL_WIDTH$}{:<half$}{middle:<quarter$}{end:>quarter$}", "Time", "0")
    }
}

fn sample_at(run: &Summary, moment: Duration) -> Sample {
    let taken = run.timeline.partition_point(|sample| sample.at <= moment);
    run.timeline[..taken].last().copied().unwrap_or_default()
}
