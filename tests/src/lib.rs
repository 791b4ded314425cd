//! The servers that Backstop's end-to-end tests and benchmarks run against.
//!
//! They listen on loopback and run on threads of their own, so a test may block.

mod commands;
#[cfg(target_os = "linux")]
mod confine;
mod event;
mod front;
mod function;
mod kafka;
mod loopback_client;
mod ministack;
mod no_route;
mod process;
mod proxy;
mod rabbitmq;
mod runtime_api;
mod runtimes;
mod server;
mod skipping_clock;
mod tls;
mod wait;

pub use commands::{aws_config, backstop, binary, command, example, no_aws, repository};
pub use event::sqs_event;
pub use front::{Front, Mapping};
pub use function::{Function, Outcome, Reply};
pub use kafka::{KafkaNode, KafkaOptions, LIGHT_JVM, Tethered, free_port, kafka_java, kafka_tools};
pub use loopback_client::loopback_client;
pub use ministack::{Ministack, Queues};
pub use no_route::NoRoute;
pub use proxy::Proxy;
pub use rabbitmq::{RabbitNode, spring_amqp};
pub use runtimes::{Language, peers};
pub use skipping_clock::{Activity, Dial, SkippingClock};
pub use tls::Tls;
pub use wait::{eventually, wait_until};
