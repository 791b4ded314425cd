//! Backstop's way into AWS: one configuration, one reading of the SDK's errors, and the state table.

mod config;
mod dynamo;
mod errors;
mod http;
#[cfg(feature = "login")]
mod login;
mod roots;

pub use config::Aws;
pub use dynamo::DynamoStore;
pub use errors::{Refusal, aws_error};
