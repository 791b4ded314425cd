//! The headers in which Spring Kafka, Kafka Connect and Kafka Streams say why a record is dead.

mod java_trace;
mod read;
mod tools;
mod write;

pub(crate) use self::read::open_letter;
pub use self::write::HeaderStyle;
