//! Apache Kafka as one of Backstop's brokers.

mod auth;
mod config;

pub use auth::Login;
pub use config::Address;
