//! Backstop for AWS Lambda functions that consume SQS.
//!
//! Write a handler of one message. Backstop runs the batch, asks the policy about each failure,
//! backs off or parks, and replies to Lambda.
//!
//! ```no_run
//! use backstop_lambda::{HandlerError, Json};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     id: String,
//! }
//!
//! async fn handle(Json(order): Json<Order>) -> Result<(), HandlerError> {
//!     tokio::fs::write(format!("/tmp/{}", order.id), "seen").await?;
//!     Ok(())
//! }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), backstop_lambda::Error> {
//!     backstop_lambda::run(handle).await
//! }
//! ```
//!
//! [`Trial`] tests a handler and a policy together with no AWS.

// The hidden modules serve Backstop's own programs, and may change in any release.
#[doc(hidden)]
pub mod adapter;
mod error;
mod function;
mod handler_error;
mod input;
#[doc(hidden)]
pub mod logging;
mod mode;
mod panics;
mod payload;
#[doc(hidden)]
pub mod settings;
mod threads;
mod trial;
mod typed;
#[cfg(unix)]
#[doc(hidden)]
pub mod wrap;

pub use aws_lambda_events::sqs::SqsMessage;
pub use backstop_engine::{Attribute, Body, Class, Content, IdempotencyKey, Job, Message, Order, Reason, Settings};
pub use error::Error;
pub use function::{Function, run};
pub use handler_error::HandlerError;
pub use input::{Input, Json};
pub use payload::{Payload, PayloadText, S3Object, S3Objects};
pub use trial::{Trial, TrialResult};

#[cfg(doctest)]
#[doc = include_str!("../../docs/handlers/rust-function.md")]
struct Manual;
