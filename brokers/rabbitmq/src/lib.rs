//! RabbitMQ as one of Backstop's brokers. It needs no plugin, and uses the management API where there is one.
//!
//! ```no_run
//! # use backstop_driver::{Purpose, Sink};
//! # async fn open() -> backstop_driver::Result<()> {
//! let rabbit = backstop_rabbitmq::RabbitMq::new("amqp://app:secret@localhost/?queue=orders".parse()?, Purpose::Look);
//! println!("{} messages", rabbit.describe("orders").await?.depth.total());
//! # Ok(()) }
//! ```

mod address;
mod broker;
mod connect;
mod consume;
mod doctor;
mod error;
mod foreign;
#[cfg(fuzzing)]
pub mod fuzz;
mod limits;
mod look;
mod message;
mod publish;
mod sender;
mod topology;

pub use address::Address;
pub use broker::RabbitMq;
