//! The cases that [`suite`](crate::suite) makes tests of.

mod automatic;
mod bytes;
mod consuming;
mod dead_letters;
mod order;
mod retrying;
mod trouble;

use tokio::runtime::{Builder, Runtime};

pub use self::automatic::*;
pub use self::bytes::*;
pub use self::consuming::*;
pub use self::dead_letters::*;
pub use self::order::*;
pub use self::retrying::*;
pub use self::trouble::*;

/// Runs one case.
pub fn run(case: impl Future<Output = ()>) {
    runtime().block_on(case);
}

pub(crate) fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime can be started")
}
