//! Reads the errors that handlers in other languages report or print.

mod json;
mod stack_trace;

pub use json::from_json;
pub use stack_trace::{from_exception_line, from_stack_trace};
