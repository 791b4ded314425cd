//! The one driver that carries out the engine's decisions, the worker that feeds it, and the traits
//! that brokers and stores implement.

mod backlog;
mod broker;
mod bulk;
mod clock;
mod direct;
mod driver;
mod environment;
mod error;
mod handler;
pub mod private_files;
pub mod reported;
mod store;
pub mod terminal;
mod worker;

pub use backlog::Backlog;
pub use broker::{Broker, Entries, Hide, Receive, Sink, Source, Timeline};
pub use bulk::Bulk;
pub use clock::Clock;
pub use direct::{DirectAccess, Lock, Page};
pub use driver::{Allowance, DECISION_TARGET, Driver, DriverBuilder, LaneThreads, Report, panic_failure};
pub use environment::vars_from_env;
pub use error::{Error, Result, within};
pub use handler::Handler;
pub use store::{Entry, MemoryStore, ParkedKeys, Store};
pub use worker::{Stop, Until, Worker};
