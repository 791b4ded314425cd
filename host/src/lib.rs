//! Loads, checks, sandboxes and swaps Backstop policies.
//!
//! A [`Policy`] is one loaded `.wasm` file, and a [`Session`] asks it questions within limits of
//! fuel and memory. A [`LivePolicy`] follows a file or an S3 object for a running consumer.
//! [`Cases`] tests a policy, [`Diff`] compares two, and [`Releases`] publishes one.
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

mod answer;
mod cases;
mod decoding;
mod diff;
mod error;
mod file;
mod live;
mod loader;
mod policy;
mod release;
mod sandbox;
mod schedule;
mod session;
mod signing;
mod store;

pub use answer::Answer;
pub use cases::{CaseResult, CaseResults, Cases, CasesError, Difference, Scenario};
pub use decoding::{Decoding, is_json_document};
pub use diff::{Changed, Diff, DiffSummary, Recorded};
pub use error::{Fault, LoadError};
pub use file::{STOCK_WASM, with_settings};
pub use live::{LivePolicy, Settings, Source};
pub use loader::Loader;
pub use policy::{Info, Policy};
pub use release::{Change, Current, Origin, Release, ReleaseError, Releases};
pub use sandbox::{MAX_FILE_BYTES, MAX_FUEL, MAX_MEMORY_BYTES, millis};
pub use schedule::{Step, schedule};
pub use session::{Session, Usage};
pub use signing::{PublicKey, SecretKey};
pub use store::{Location, read_file};
