//! Inspect and replay dead letters safely.
#![allow(dead_code)]

mod error;
mod export;
mod hold;
mod letter;
mod lines;
mod queue;
mod receiver;
mod retry;
mod scan;

pub use error::{Error, Result};
pub use export::{ExportReader, ExportWriter, Record};
pub use letter::Letter;
pub use queue::{DeadLetters, Service, Stop, queue_name};
pub use scan::{Coverage, Gap};
