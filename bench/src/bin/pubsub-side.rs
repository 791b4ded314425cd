//! The Rust sides of the `pubsub` suite, each in a process of its own: `pubsub-side backstop|bare PROJECT COUNT`.
//!
//! Each prints the seconds from its first message to its last, and ends with its standard input.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use backstop_worker::{Function, HandlerError, Json, Worker};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

#[derive(Deserialize)]
#[expect(dead_code, reason = "parsed as a real handler would")]
struct Order {
    id: String,
    lines: Vec<Value>,
    fail: Option<Value>,
}

#[derive(Default)]
struct Stopwatch {
    messages: AtomicUsize,
    first: OnceLock<Instant>,
    took: OnceLock<Duration>,
    stopped: Notify,
}

impl Stopwatch {
    fn count_one_of(&self, count: usize) {
        let first = self.first.get_or_init(Instant::now);
        if self.messages.fetch_add(1, Ordering::Relaxed) + 1 == count {
            self.took.get_or_init(|| first.elapsed());
            self.stopped.notify_one();
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let emulator = std::env::var("PUBSUB_EMULATOR_HOST").context("this runs only against an emulator")?;
    let [side, project, count] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else { bail!("wrong arguments") };
    let (count, stopwatch) = (count.parse()?, Arc::<Stopwatch>::default());
    match side.as_str() {
        "backstop" => backstop(project, count, stopwatch.clone()).await?,
        _ => bare(&format!("http://{emulator}/v1/projects/{project}"), count, &stopwatch).await?,
    }
    println!("{}", stopwatch.took.get().context("it stopped early")?.as_secs_f64());
    std::io::read_to_string(std::io::stdin())?;
    Ok(())
}

async fn backstop(project: &str, count: usize, stopwatch: Arc<Stopwatch>) -> Result<()> {
    let counter = stopwatch.clone();
    let handle = move |Json(order): Json<Order>| {
        counter.count_one_of(count);
        let invalid = |_| HandlerError::new("ValidationError", "quantity must be positive");
        std::future::ready(order.fail.map(invalid).map_or(Ok(()), Err))
    };
    let worker = Worker::new(format!("pubsub://{project}/orders"), Function::new(handle));
    Ok(worker.run_until(stopwatch.stopped.notified()).await?)
}

/// Pulls as fast as it can, and settles each batch while it pulls the next.
async fn bare(project_url: &str, count: usize, stopwatch: &Stopwatch) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Pulled {
        #[serde(default)]
        received_messages: Vec<Received>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Received {
        ack_id: String,
        message: Message,
    }
    #[derive(Deserialize)]
    struct Message {
        data: String,
    }

    let client = backstop_tests::loopback_client();
    let post = |path: &str, body: Value| client.post(format!("{project_url}/{path}")).json(&body);
    let mut settling = tokio::task::JoinSet::new();
    while stopwatch.took.get().is_none() {
        let pulled: Pulled =
            post("subscriptions/orders:pull", json!({ "maxMessages": 1000 })).send().await?.json().await?;
        let (mut ack_ids, mut invalid) = (Vec::new(), Vec::new());
        for Received { ack_id, message } in pulled.received_messages {
            if serde_json::from_slice::<Order>(&BASE64_STANDARD.decode(&message.data)?)?.fail.is_some() {
                invalid.push(json!({ "data": message.data }));
            }
            ack_ids.push(ack_id);
            stopwatch.count_one_of(count);
        }
        let park = (!invalid.is_empty()).then(|| post("topics/failed:publish", json!({ "messages": invalid })));
        let acknowledge =
            (!ack_ids.is_empty()).then(|| post("subscriptions/orders:acknowledge", json!({ "ackIds": ack_ids })));
        settling.spawn(async move {
            for request in park.into_iter().chain(acknowledge) {
                request.send().await?.error_for_status()?;
            }
            anyhow::Ok(())
        });
    }
    settling.join_all().await.into_iter().collect()
}
