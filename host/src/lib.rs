//! Loads, checks, sandboxes and swaps Backstop policies.
//!
//! A [`Policy`] is one loaded `.wasm` file, and a [`Session`] asks it questions within limits of
//! fuel and memory. A [`LivePolicy`] follows a file or an S3 object for a running consumer.
//!
//! ```
//! use backstop_engine::{Case, Class, Failure};
//!
//! let failure = Failure::new("TimeoutError", "timed out").into();
//! let case = Case { failure, message: Default::default(), history: Default::default() };
//! let verdict = backstop_host::Policy::stock()?.session().classify(&case)?;
//! assert_eq!(verdict.class, Class::Transient);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod file;
mod live;
mod outcome;
mod policy;
mod sandbox;
mod schedule;
mod session;
mod signing;
mod store;

pub use error::{Fault, LoadError};
pub use file::{STOCK_WASM, with_settings};
pub use live::{LivePolicy, Settings, Source};
pub use outcome::Outcome;
pub use policy::{Info, Policy};
pub use sandbox::{MAX_FILE_BYTES, MAX_FUEL, MAX_MEMORY_BYTES};
pub use schedule::{Step, schedule};
pub use session::{Session, Usage};
pub use signing::{PublicKey, SecretKey};
pub use store::Location;
