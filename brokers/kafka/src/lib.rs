//! Apache Kafka as one of Backstop's brokers.

mod auth;
mod broker;
mod config;
mod consumer;
mod error;
mod group;
mod headers;
mod inspect;
mod lag;
mod producer;
mod record;
mod settings;
mod store;
mod topics;
mod topology;

pub use auth::Login;
pub use broker::Kafka;
pub use config::Address;
pub use topics::Topics;
