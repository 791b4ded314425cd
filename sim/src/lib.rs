//! Runs Backstop against a strict model of SQS, in virtual time.

mod sqs;

pub use sqs::{Call, Counts, Fault, Op, QueueSpec, Request, Sqs, Stored, Tally};
