//! A Rust handler in its own process, and a worker through long troubles.

mod handlers;
mod troubles;
