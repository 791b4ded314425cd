//! Backstop for handlers in any language, as a proxy of Lambda's Runtime API.
//!
//! [`serve`] is the program `backstop-wrap`. [`LocalFunction`] drives the same runtimes with no Lambda.

mod answer;
mod api;
mod caller;
mod error;
mod errors;
mod family;
#[cfg(fuzzing)]
pub mod fuzz;
mod handler;
mod hook;
mod instance;
mod listener;
mod local;
mod pool;
mod records;
mod runtime;
mod serve;
mod upstream;

pub use self::error::WrapError;
pub use self::local::LocalFunction;
pub use self::serve::serve;
pub use crate::mode::Mode;
