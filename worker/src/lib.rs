//! Runs a Rust handler with Backstop in your own process, on any queue.
//!
//! The handler is the same as on Lambda. SQS and the embedded queue are built in, and the features `kafka`,
//! `rabbitmq` and `pubsub` add the other brokers.
//!
//! ```no_run
//! use backstop_worker::{HandlerError, Json};
//!
//! async fn handle(Json(quantity): Json<u32>) -> Result<(), HandlerError> {
//!     println!("shipping {quantity}");
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), backstop_worker::Error> {
//!     backstop_worker::run("orders.db", handle).await
//! }
//! ```
//!
//! [`Worker`] has the options.

mod error;
mod monitor;
mod redrive;
#[doc(hidden)]
pub mod setup;
mod threads;
mod worker;

pub use backstop_lambda::{
    Attribute, Body, Class, Content, Function, HandlerError, IdempotencyKey, Input, Job, Json, Message, Order, Payload,
    PayloadText, Reason, S3Object, S3Objects, Settings, SqsMessage, Trial, TrialResult,
};
pub use error::Error;
pub use worker::{Worker, run};

#[cfg(doctest)]
#[doc = include_str!("../../docs/handlers/rust-worker.md")]
struct Manual;
