//! The throughput of the embedded queue under the real worker, with a handler that does nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use backstop_driver::{Driver, Error, Sink, Until, Worker};
use backstop_embedded::{Embedded, QueueOptions};
use backstop_engine::{Job, Outcome};
use backstop_host::Policy;
use serde_json::json;
use tokio::sync::Notify;

use crate::Bench;
use crate::table::Table;
use crate::traffic::Shape;

const QUEUE: &str = "orders";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (sample, deep) = bench.pick((100_000, 1_000_000), (20_000, 100_000));
    println!("The worker handles the first {sample} messages.\n");
    let runtime = tokio::runtime::Runtime::new()?;
    let mut table = Table::new(["Queue", "Loaded a second", "Handled a second"]);
    for shape in [sample, deep].map(|depth| Shape::healthy(depth, 100)).into_iter().flat_map(|s| [s, s.fifo()]) {
        let (loading, handling) = runtime.block_on(measure(bench, shape, sample))?;
        let rate = |count: usize, time: Duration| format!("{:.0}", count as f64 / time.as_secs_f64());
        table.row([shape.to_string(), rate(shape.records, loading), rate(sample, handling)]);
    }
    table.print();
    Ok(())
}

async fn measure(bench: &Bench, shape: Shape, sample: usize) -> Result<(Duration, Duration)> {
    // The system's temporary folder may be in memory, where a flush costs nothing.
    let folder = tempfile::tempdir_in(&bench.peers)?;
    let file = Embedded::create(&folder.path().join("queue.db"))?;
    file.ensure_queue(QUEUE, QueueOptions { fifo: shape.fifo, ..QueueOptions::default() })?;
    let messages: Vec<_> = shape.numbered(0..shape.records, json!({})).collect();
    let start = Instant::now();
    file.load(QUEUE, None, messages.into_iter().map(Ok::<_, Error>))?;
    let loading = start.elapsed();

    let worker = Worker {
        driver: Driver::builder(Arc::new(file.clone()), Arc::new(Policy::stock()?)).clock(file.clock()).build(),
        queue: file.describe(QUEUE).await?,
        handler: Arc::new(|_: Job| async { Ok(()) }),
        until: Until::Drained { timeline: Arc::new(file.clone()), skip_waits: false },
    };
    let (enough, mut handled, start) = (Notify::new(), 0, Instant::now());
    let run = worker.run(enough.notified(), |report| {
        handled += report.decisions.iter().filter(|decision| decision.outcome == Outcome::Handled).count();
        if handled >= sample {
            enough.notify_one();
        }
    });
    run.await?;
    let handling = start.elapsed().mul_f64(sample as f64 / handled as f64);
    let left = file.describe(QUEUE).await?.depth.total() as usize;
    ensure!(handled >= sample && left + handled == shape.records, "{handled} were handled and {left} are left");
    Ok((loading, handling))
}
