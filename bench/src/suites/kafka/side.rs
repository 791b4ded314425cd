//! The consumers, each a process that prints a line at its first success and at its last.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backstop_kafka::Topics;
use backstop_tests::{example, kafka_java};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::backlog::Backlog;
use crate::Bench;
use crate::measure::peak_resident;

const PATIENCE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug)]
pub(super) enum Side {
    Backstop,
    Spring,
    KafkaJs,
    Bare,
}

pub(super) struct Outcome {
    pub(super) time: Duration,
    pub(super) peak_bytes: u64,
}

impl Side {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Backstop => "Backstop",
            Self::Spring => "Spring Kafka",
            Self::KafkaJs => "kafkajs-async-retry",
            Self::Bare => "Bare rdkafka",
        }
    }

    /// Works through the backlog, as a new group.
    pub(super) async fn consume(self, bench: &Bench, backlog: &Backlog, pause_ms: u64) -> Result<Outcome> {
        let group = format!("{}-{self:?}", backlog.topic);
        let dead_letters = self.make_topics(backlog, &group).await?;
        let log = tempfile::NamedTempFile::new()?;
        let mut command = tokio::process::Command::from(self.command(bench));
        command.env_clear().envs([("SERVERS", &backlog.servers), ("TOPIC", &backlog.topic), ("GROUP", &group)]);
        command.env("HEALTHY", backlog.healthy.to_string()).env("PAUSE_MS", pause_ms.to_string());
        let process = command.stdout(Stdio::piped()).stderr(log.reopen()?).kill_on_drop(true).spawn();
        let mut process = process.with_context(|| format!("cannot start {}: run bench/install", self.name()))?;

        let outcome = timeout(PATIENCE, watch(&mut process, backlog, &group, &dead_letters)).await;
        process.kill().await?;
        let outcome = outcome.context("it did not finish").flatten().with_context(|| {
            let log = std::fs::read_to_string(log.path()).unwrap_or_default();
            format!(
                "{} failed, after logging:\n{}",
                self.name(),
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            )
        })?;
        eprintln!("{group}: {:.2?}", outcome.time);
        Ok(outcome)
    }

    /// Returns the name of its dead-letter topic. Backstop makes its own.
    async fn make_topics(self, backlog: &Backlog, group: &str) -> Result<String> {
        let topic = &backlog.topic;
        let names = match self {
            Self::Backstop => return Ok(Topics::of(topic, group).dead_letters),
            Self::Spring => vec![format!("{topic}-dlt"), format!("{topic}-retry")],
            Self::KafkaJs => vec![format!("{group}-dlq"), format!("{group}-retry-1")],
            Self::Bare => vec![format!("{group}-dlq")],
        };
        for name in &names {
            backlog.create(name).await?;
        }
        Ok(names[0].clone())
    }

    fn command(self, bench: &Bench) -> Command {
        let with = |mut command: Command, argument: &std::ffi::OsStr| {
            command.arg(argument);
            command
        };
        match self {
            Self::Backstop => Command::new(example("kafka_worker")),
            Self::Bare => Command::new(example("kafka_bare")),
            Self::Spring => with(kafka_java(&[]), "SpringPeer".as_ref()),
            Self::KafkaJs => {
                with(Command::new(bench.peers.join("node22/bin/node")), bench.peers.join("kafka/retrying.mjs").as_ref())
            }
        }
    }
}

/// Times the work, and then checks that all of it was committed and that only the bad records were parked.
async fn watch(process: &mut Child, backlog: &Backlog, group: &str, dead_letters: &str) -> Result<Outcome> {
    let mut lines = BufReader::new(process.stdout.take().context("no output")?).lines();
    let mut reach = async |count: u64| {
        while lines.next_line().await?.context("it stopped")? != format!("handled {count}") {}
        anyhow::Ok(Instant::now())
    };
    let began = reach(1).await?;
    let mut ended = reach(backlog.healthy).await?;
    // Whatever else it prints must not fill the pipe.
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    while backlog.count(dead_letters)? < backlog.bad {
        sleep(Duration::from_millis(2)).await;
        ended = Instant::now();
    }
    while backlog.uncommitted(group).await? > 0 {
        sleep(Duration::from_millis(100)).await;
    }
    let parked = backlog.count(dead_letters)?;
    ensure!(parked == backlog.bad, "it parked {parked} records, and {} were bad", backlog.bad);
    Ok(Outcome { time: ended - began, peak_bytes: peak_resident(process.id().context("it stopped")?)? })
}
