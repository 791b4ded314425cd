//! The two Rust sides of the `rabbitmq` suite: `backstop` is the worker with its default settings, and `bare`
//! is the least that a lapin consumer can do.

use std::env;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use anyhow::Result;
use backstop_worker::{HandlerError, Json};
use futures_util::StreamExt;
use lapin::Connection;
use serde::Deserialize;

/// As Spring AMQP's default.
const PREFETCH: u16 = 250;

static COUNT: LazyLock<usize> =
    LazyLock::new(|| env::var("BENCH_COUNT").ok().and_then(|count| count.parse().ok()).expect("BENCH_COUNT"));

#[derive(Deserialize)]
#[expect(dead_code, reason = "parsed as a real handler would")]
struct Order {
    id: String,
    quantity: u32,
    note: String,
}

/// Prints how many seconds the last four fifths of the healthy messages took.
fn count_success() {
    static SUCCESSES: AtomicUsize = AtomicUsize::new(0);
    static BEGAN: OnceLock<Instant> = OnceLock::new();
    match SUCCESSES.fetch_add(1, Ordering::Relaxed) + 1 {
        count if count == *COUNT / 5 => drop(BEGAN.set(Instant::now())),
        count if count == *COUNT => println!("took {}", BEGAN.wait().elapsed().as_secs_f64()),
        _ => {}
    }
}

async fn handle(Json(_): Json<Order>) -> Result<(), HandlerError> {
    count_success();
    Ok(())
}

async fn bare(server: &str, queue: &str) -> Result<()> {
    let connection = Connection::connect(server, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let mut consumer = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
    while let Some(message) = consumer.next().await.transpose()? {
        if serde_json::from_slice::<Order>(&message.data).is_ok() {
            count_success();
            message.ack(Default::default()).await?;
        } else {
            message.reject(Default::default()).await?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let (server, queue) = (env::var("BENCH_SERVER")?, env::var("BENCH_QUEUE")?);
    match env::args().nth(1).as_deref() {
        Some("bare") => bare(&server, &queue).await,
        _ => Ok(backstop_worker::run(format!("{server}?queue={queue}"), handle).await?),
    }
}
