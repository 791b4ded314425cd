//! SQS, the embedded queue, and the one driver that carries out the engine's decisions on them.

mod aws;
mod broker;
mod bulk;
mod clock;
mod direct;
mod driver;
mod embedded;
mod error;
mod handler;
mod mapping;
mod pause;
pub mod private_files;
mod sqs;
mod store;
mod worker;

pub use aws::Aws;
pub use broker::{Broker, Entries, Hide, Receive};
pub use bulk::Bulk;
pub use clock::Clock;
pub use direct::{DirectAccess, Lock, Page};
pub use driver::{Allowance, DECISION_TARGET, Driver, DriverBuilder, LaneThreads, Report, panic_failure};
pub use embedded::{Embedded, QueueOptions};
pub use error::{Error, Result, within};
pub use handler::Handler;
pub use mapping::{Mapping, Mappings};
pub use pause::{Fleet, Pause, PauseRecord, Watch};
pub use sqs::{Sqs, SystemAttributes};
pub use store::{DynamoStore, Entry, ParkedKeys, Store};
pub use worker::{Stop, Until, Worker};
