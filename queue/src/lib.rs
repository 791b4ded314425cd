//! SQS, the embedded queue, and the one driver that carries out the engine's decisions on them.

mod aws;
mod broker;
mod bulk;
mod clock;
mod error;

pub use aws::Aws;
pub use broker::{Broker, Entries, Hide, Receive};
pub use bulk::Bulk;
pub use clock::Clock;
pub use error::{Error, Result};
