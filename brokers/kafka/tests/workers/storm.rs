//! The worker that the storm test starts and kills: `kafka-storm-worker QUEUE FILE`.
//!
//! A record's value is its number and then `ok`, `flaky` or `poison`. The number of each record that succeeds
//! is added to FILE, which the workers share. The worker stops when its input is closed.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Driver, Sink, Until, Worker};
use backstop_engine::{Action, Case, Class, Failure, Job, Order, Verdict};
use backstop_kafka::Kafka;

fn classify(case: &Case) -> Result<Verdict, String> {
    let (class, action) = match case.failure.error_type.as_str() {
        "Flaky" => (Class::Transient, Action::RetryAfter(Duration::from_millis(500))),
        _ => (Class::Permanent, Action::Park),
    };
    Ok(Verdict { class, action, rule: "storm".into(), sign_of_outage: false, attempt_limit: None, from_stock: false })
}

fn handle(job: &Job, mut successes: &File) -> Result<(), Failure> {
    match job.message.body().split_once(' ') {
        Some((_, "flaky")) if job.attempt == 1 => Err(Failure::new("Flaky", "not yet")),
        Some((number, "ok" | "flaky")) => successes
            .write_all(format!("{number}\n").as_bytes())
            .map_err(|error| Failure::new("Flaky", error.to_string())),
        _ => Err(Failure::new("Poison", "never")),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, address, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give QUEUE and FILE".into());
    };
    let successes = File::options().append(true).open(path)?;
    let kafka = Arc::new(Kafka::open(address.parse()?, Order::default()).await?);
    let worker = Worker {
        queue: kafka.describe(kafka.id()).await?,
        driver: Driver::builder(kafka, Arc::new(classify)).silent().build(),
        handler: Arc::new(move |job: Job| std::future::ready(handle(&job, &successes))),
        until: Until::Stopped,
    };
    let (close, closed) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || close.send(std::io::stdin().read_line(&mut String::new())));
    worker.run(async { drop(closed.await) }, |_| {}).await?;
    Ok(())
}
