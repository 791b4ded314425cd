//! Consumers of one RabbitMQ node, with a handler that only parses, and one message in a hundred that does not parse.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use backstop_tests::{RabbitNode, binary, command, eventually, no_aws, repository, spring_amqp};
use futures_util::future::try_join_all;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::Bench;
use crate::measure::peak_resident;
use crate::table::{Table, megabytes};

const FAILURE_EVERY: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Backstop,
    BareLapin,
    Spring,
    Dramatiq,
    Celery,
}

struct Figures {
    per_second: f64,
    peak_bytes: u64,
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let backlog = bench.pick(50_000, 2_000);
    println!("Rates are of the last four fifths of a backlog of {backlog}, or of a fifth of that for Python.\n");
    let node = RabbitNode::start(RabbitNode::NEW, false);
    let runtime = tokio::runtime::Runtime::new()?;
    let measure = |side, kind, count| runtime.block_on(measure(bench, &node, side, kind, count));

    let mut table = Table::new(["Queue", "Consumer", "Messages a second", "Backstop's rate over it", "Peak memory"]);
    let all = [Side::Backstop, Side::BareLapin, Side::Spring, Side::Dramatiq, Side::Celery];
    // Dramatiq declares its queues itself, as classic ones.
    for (kind, sides) in [("classic", &all[..]), ("quorum", &all[..3])] {
        let mut ours = None;
        for &side in sides {
            let is_python = matches!(side, Side::Dramatiq | Side::Celery);
            let Figures { per_second, peak_bytes } =
                measure(side, kind, if is_python { backlog / 5 } else { backlog })?;
            let ratio = format!("{:.2}x", *ours.get_or_insert(per_second) / per_second);
            table.row([kind.into(), side.name().into(), format!("{per_second:.0}"), ratio, megabytes(peak_bytes)]);
        }
    }
    table.print();

    let mut table = Table::new(["Backlog", "Backstop's messages a second", "Peak memory"]);
    for count in [backlog, backlog * 10] {
        let Figures { per_second, peak_bytes } = measure(Side::Backstop, "classic", count)?;
        table.row([count.to_string(), format!("{per_second:.0}"), megabytes(peak_bytes)]);
    }
    table.print();
    Ok(())
}

async fn measure(bench: &Bench, node: &RabbitNode, side: Side, kind: &str, count: usize) -> Result<Figures> {
    let connection = Connection::connect(&node.server("app"), Default::default()).await?;
    let channel = connection.create_channel().await?;
    let queue = format!("orders-{kind}-{count}-{}", side as u8);
    let dlq = declare(&channel, &queue, kind, side).await?;
    fill(&channel, &queue, side, count).await?;

    let (failures, output) = (count / FAILURE_EVERY, NamedTempFile::new()?);
    let mut command = side.command(bench);
    command.env("BENCH_SERVER", node.server("app")).env("BENCH_QUEUE", &queue);
    command.env("BENCH_COUNT", (count - failures).to_string());
    let log = File::options().append(true).open(&output)?;
    let mut consumer = Consumer(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?);
    let printed = || std::fs::read_to_string(&output).unwrap_or_default();
    let depth = async |queue: &str| {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        channel.queue_declare(queue.into(), passive, Default::default()).await.map_or(0, |found| found.message_count())
    };
    let seconds = || printed().lines().find_map(|line| line.strip_prefix("took ")?.parse::<f64>().ok());
    eventually(&format!("{} has finished", side.name()), async || {
        let has_ended = consumer.0.try_wait().is_ok_and(|status| status.is_some());
        has_ended || depth(&dlq).await as usize == failures && seconds().is_some()
    })
    .await;
    let seconds = seconds().with_context(|| format!("{} ended early:\n{}", side.name(), printed()))?;
    ensure!(depth(&queue).await == 0, "{} left messages on the queue", side.name());
    let peak_bytes = peak_resident(consumer.0.id())?;
    drop(consumer);
    for made in [queue, dlq] {
        channel.queue_delete(made.into(), Default::default()).await?;
    }
    Ok(Figures { per_second: count as f64 * 0.8 / seconds, peak_bytes })
}

/// Gives the name of the dead-letter queue, which is the one that Dramatiq insists on.
async fn declare(channel: &Channel, queue: &str, kind: &str, side: Side) -> Result<String> {
    let (dlq, text) = (format!("{queue}.XQ"), |text: &str| AMQPValue::LongString(text.into()));
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), text(kind));
    let mut dlq_arguments = arguments.clone();
    if side == Side::Dramatiq {
        dlq_arguments.insert("x-message-ttl".into(), AMQPValue::LongInt(7 * 86_400_000));
    }
    channel.queue_declare(dlq.as_str().into(), durable, dlq_arguments).await?;
    arguments.insert("x-dead-letter-exchange".into(), text("")).insert("x-dead-letter-routing-key".into(), text(&dlq));
    channel.queue_declare(queue.into(), durable, arguments).await?;
    Ok(dlq)
}

async fn fill(channel: &Channel, queue: &str, side: Side, count: usize) -> Result<()> {
    channel.confirm_select(Default::default()).await?;
    for first in (0..count).step_by(2000) {
        try_join_all((first..count.min(first + 2000)).map(async |number| {
            let (body, properties) = side.message(queue, number);
            let options = Default::default();
            channel.basic_publish("".into(), queue.into(), options, body.as_bytes(), properties).await?.await
        }))
        .await?;
    }
    Ok(())
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Backstop => "Backstop",
            Self::BareLapin => "A bare lapin loop",
            Self::Spring => "Spring AMQP",
            Self::Dramatiq => "Dramatiq",
            Self::Celery => "Celery",
        }
    }

    fn command(self, bench: &Bench) -> Command {
        let python = || command(bench.peers.join("rabbitmq/bin/python"), no_aws());
        let (mut command, argument) = match self {
            Self::Backstop => (command(binary("rabbitmq-consumer"), no_aws()), "backstop"),
            Self::BareLapin => (command(binary("rabbitmq-consumer"), no_aws()), "bare"),
            Self::Spring => (spring_amqp(&[]), "SpringConsumer"),
            Self::Dramatiq => (python(), "dramatiq_consumer.py"),
            Self::Celery => (python(), "celery_consumer.py"),
        };
        command
            .arg(argument)
            .current_dir(repository().join("bench/peers/rabbitmq"))
            .env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    /// An order of about 200 bytes, wrapped as this side's own producer would.
    fn message(self, queue: &str, number: usize) -> (String, BasicProperties) {
        let quantity = if number % FAILURE_EVERY == FAILURE_EVERY / 2 { json!("many") } else { json!(3) };
        let id = format!("o-{number}");
        let order = json!({"id": id, "quantity": quantity, "note": "n".repeat(160)});
        let properties = BasicProperties::default().with_delivery_mode(2).with_content_type("application/json".into());
        match self {
            Self::Dramatiq => {
                let task = json!({
                    "queue_name": queue, "actor_name": "order", "args": [order], "kwargs": {}, "options": {},
                    "message_id": id, "message_timestamp": 0,
                });
                (task.to_string(), properties)
            }
            Self::Celery => {
                let mut headers = FieldTable::default();
                headers.insert("task".into(), AMQPValue::LongString("order".into()));
                headers.insert("id".into(), AMQPValue::LongString(id.into()));
                (
                    json!([[order], {}, {}]).to_string(),
                    properties.with_content_encoding("utf-8".into()).with_headers(headers),
                )
            }
            _ => (order.to_string(), properties),
        }
    }
}

/// It is killed when this is dropped.
struct Consumer(Child);

impl Drop for Consumer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
