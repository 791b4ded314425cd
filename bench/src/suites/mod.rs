//! The suites. Each checks that every side did its work, and prints its own tables.

mod cold;
mod console;
mod cost;
mod embedded;
mod handlers;
mod kafka;
mod memory;
mod policy_load;
mod pubsub;
mod rabbitmq;
mod redrive;
mod requests;
mod verdict;
mod warm;
mod wrapper;

use anyhow::Result;

use crate::Bench;

pub(crate) struct Suite {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) run: fn(&Bench) -> Result<()>,
}

pub(crate) const SUITES: &[Suite] = &[
    Suite { name: "cold", about: "from the start of the process to its first reply", run: cold::run },
    Suite { name: "warm", about: "one healthy batch on a warm instance", run: warm::healthy },
    Suite { name: "failing", about: "one batch with failures on a warm instance", run: warm::failing },
    Suite { name: "cost", about: "everything spent on finishing the same traffic", run: cost::run },
    Suite { name: "requests", about: "Backstop's AWS requests for one batch", run: requests::run },
    Suite { name: "memory", about: "resident memory, with the policy loaded", run: memory::run },
    Suite { name: "verdict", about: "one verdict from a loaded policy, beside OPA", run: verdict::run },
    Suite { name: "policy-load", about: "loading policies, and batches meanwhile", run: policy_load::run },
    Suite { name: "embedded", about: "the embedded queue, flushing to disk", run: embedded::run },
    Suite { name: "handlers", about: "backstop run with --http, beside a command", run: handlers::run },
    Suite { name: "rabbitmq", about: "the Rust worker on RabbitMQ, beside other consumers", run: rabbitmq::run },
    Suite { name: "wrapper", about: "what backstop-wrap adds to a plain handler", run: wrapper::run },
    Suite { name: "redrive", about: "replaying dead letters, with 10 ms added to each SQS call", run: redrive::speed },
    Suite { name: "backlog", about: "time and memory on a large dead-letter queue", run: redrive::backlog },
    Suite { name: "console", about: "the console's views of a large snapshot", run: console::run },
    Suite { name: "kafka", about: "the Rust worker beside Spring Kafka and KafkaJS", run: kafka::run },
    Suite { name: "pubsub", about: "the Rust worker on Google's Pub/Sub emulator", run: pubsub::run },
];
