//! Backstop's Rust worker on Google's Pub/Sub emulator, beside Google's Python subscriber and a bare pull loop.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backstop_driver::{Broker, Bulk};
use backstop_pubsub::{Endpoint, PubSub};
use backstop_tests::{Tethered, binary, command, free_port, loopback_client, no_aws, repository, wait_until};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::Bench;
use crate::measure::peak_resident;
use crate::table::{Table, megabytes};
use crate::traffic::{Failure, Shape};

#[derive(Clone, Copy, Debug)]
enum Side {
    Backstop,
    Python,
    Bare,
}

/// What one side did with one backlog.
struct Figures {
    per_second: f64,
    peak_bytes: u64,
}

struct Emulator {
    host: String,
    runtime: Runtime,
    projects: usize,
    _process: Tethered,
    folder: tempfile::TempDir,
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let backlog = bench.pick(5000, 300);
    println!("200 B messages, of which 1% are invalid and are parked. The emulator shares the machine.\n");
    let mut emulator = Emulator::start()?;
    // Java is slow until it has compiled the code that each protocol uses.
    for side in [Side::Bare, Side::Python] {
        emulator.measure(bench, side, backlog)?;
    }

    let mut table = Table::new(["Backlog", "Side", "Messages a second", "Peak memory"]);
    for count in [backlog, 10 * backlog] {
        let mut ours = None;
        for side in [Side::Backstop, Side::Python, Side::Bare] {
            let Figures { per_second, peak_bytes } = emulator.measure(bench, side, count)?;
            let lead = ours.map(|ours: f64| format!(" ({:.2}x)", ours / per_second)).unwrap_or_default();
            ours.get_or_insert(per_second);
            table.row([
                count.to_string(),
                format!("{side:?}"),
                format!("{per_second:.0}{lead}"),
                megabytes(peak_bytes),
            ]);
        }
    }
    table.print();
    Ok(())
}

impl Emulator {
    fn start() -> Result<Self> {
        let (port, folder) = (free_port(), tempfile::tempdir()?);
        let log = folder.path().join("output");
        let mut start = Command::new(repository().join("scripts/pubsub-emulator"));
        let process = Tethered::spawn(start.arg(port.to_string()), &log);
        let said = || std::fs::read_to_string(&log).unwrap_or_default();
        wait_until("the emulator has started", || ["Server started", "error: "].iter().any(|end| said().contains(end)));
        ensure!(said().contains("Server started"), "{}", said());
        Ok(Self { host: format!("127.0.0.1:{port}"), runtime: Runtime::new()?, projects: 0, _process: process, folder })
    }

    fn measure(&mut self, bench: &Bench, side: Side, count: usize) -> Result<Figures> {
        self.projects += 1;
        let project = format!("bench-{}", self.projects);
        self.runtime.block_on(self.fill(&project, count))?;

        let mut program = match side {
            Side::Python => command(bench.peers.join("pubsub/bin/python"), no_aws()),
            _ => command(binary("pubsub-side"), no_aws()),
        };
        match side {
            Side::Python => program.arg(repository().join("bench/peers/pubsub/subscriber.py")),
            _ => program.arg(format!("{side:?}").to_lowercase()),
        };
        program.args([&project, &count.to_string()]).env("PUBSUB_EMULATOR_HOST", &self.host);
        let log = self.folder.path().join(&project);
        program.stderr(std::fs::File::create(&log)?);
        let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(child.stdout.take().context("it has an output")?).lines();
        let seconds = output.find_map(|line| line.ok()?.parse::<f64>().ok());
        let seconds = seconds.with_context(|| {
            format!("{side:?} did not finish: {}", std::fs::read_to_string(&log).unwrap_or_default())
        })?;
        let peak_bytes = peak_resident(child.id())?;
        // This closes its standard input.
        child.wait()?;

        let parked = self.runtime.block_on(self.count_parked(&project))?;
        ensure!(parked == count / 100, "{side:?} parked {parked} of {count} messages");
        Ok(Figures { per_second: count as f64 / seconds, peak_bytes })
    }

    /// Makes a subscription as the manual recommends, and publishes its backlog.
    async fn fill(&self, project: &str, count: usize) -> Result<()> {
        let topic = |name: &str| format!("projects/{project}/topics/{name}");
        let policy = json!({ "deadLetterTopic": topic("failed"), "maxDeliveryAttempts": 100 });
        let resources = [
            ("topics/shop", json!({})),
            ("topics/failed", json!({})),
            ("subscriptions/review", json!({ "topic": topic("failed") })),
            ("subscriptions/orders", json!({ "topic": topic("shop"), "deadLetterPolicy": policy })),
        ];
        for (path, settings) in resources {
            let url = format!("http://{}/v1/projects/{project}/{path}", self.host);
            loopback_client().put(url).json(&settings).send().await?.error_for_status()?;
        }
        let messages: Vec<_> = Shape::healthy(count, 200).failing(1, Failure::Permanent).messages().collect();
        let (broker, queue) = (PubSub::new(Endpoint::emulator(&self.host)?)?, format!("pubsub://{project}/orders"));
        for part in messages.chunks(4000) {
            Bulk::new(&broker, &queue, Duration::from_mins(1))
                .send(part)
                .await
                .into_iter()
                .collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    async fn count_parked(&self, project: &str) -> Result<usize> {
        let (broker, queue) = (PubSub::new(Endpoint::emulator(&self.host)?)?, format!("pubsub://{project}/review"));
        let mut reader = broker.dead_letter_reader(&queue, Default::default()).await?.context("it has a reader")?;
        while reader.next().await?.is_some() {}
        Ok(reader.finish(false).await.seen as usize)
    }
}
