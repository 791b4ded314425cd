//! The floor for the benchmarks: a function with a hand-written partial batch response and nothing else.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::Deserialize;

#[derive(Deserialize)]
struct Order {
    id: String,
    #[serde(default)]
    lines: Vec<Line>,
    sleep_ms: Option<u64>,
    fail: Option<Fail>,
    #[serde(rename = "while")]
    while_exists: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    sku: String,
    quantity: u32,
    price: f64,
    note: String,
}

#[derive(Deserialize)]
struct Fail {
    r#type: String,
    message: String,
}

async fn handle(body: &str, log: Option<&PathBuf>) -> Result<(), Error> {
    let order: Order = serde_json::from_str(body)?;
    std::hint::black_box(&order.lines);
    if let Some(log) = log {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(log)?
            .write_all(format!("{}\n", order.id).as_bytes())?;
    }
    if let Some(millis) = order.sleep_ms {
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
    match order.fail {
        Some(fail) if order.while_exists.is_none_or(|path| path.exists()) => {
            Err(format!("{}: {}", fail.r#type, fail.message).into())
        }
        _ => Ok(()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let log = std::env::var_os("SCRIPTED_LOG").map(PathBuf::from);
    let log = log.as_ref();
    lambda_runtime::run(service_fn(|event: LambdaEvent<SqsEvent>| async move {
        let mut response = SqsBatchResponse::default();
        for record in event.payload.records {
            let fifo = record.event_source_arn.is_some_and(|arn| arn.ends_with(".fifo"));
            let stopped = fifo && !response.batch_item_failures.is_empty();
            if stopped || handle(&record.body.unwrap_or_default(), log).await.is_err() {
                response.add_failure(record.message_id.unwrap_or_default());
            }
        }
        Ok::<_, Error>(response)
    }))
    .await
}
