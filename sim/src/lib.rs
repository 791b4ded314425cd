//! Runs Backstop against a strict model of SQS, in virtual time.
//!
//! [`Sqs`] is the model. [`simulate`] plays a [`Scenario`] on it, with a stand-in for Lambda's
//! poller in front of any number of instances of a [`Consumer`]. [`simulate_workers`] plays it
//! with the polling workers of `backstop run` in Lambda's place.
//!
//! ```
//! use backstop_sim::{PlainRedrive, Scenario, simulate};
//!
//! // 1,000 messages meet a 30-minute outage, with five receives each.
//! let summary = simulate(&Scenario::default(), &PlainRedrive);
//! assert_eq!((summary.handler_calls, summary.dead_letters), (5000, 1000));
//! ```

mod consumer;
mod run;
mod scenario;
mod sqs;
mod summary;

pub use consumer::{Backstop, Consumer, Instance, PlainRedrive, Response, Site};
pub use run::{simulate, simulate_with_progress, simulate_workers};
pub use scenario::{Chaos, Fleet, Outage, Scenario, Traffic};
pub use sqs::{Call, Counts, Fault, Op, QueueSpec, Request, Sqs, Stored, Tally};
pub use summary::{Audit, Sample, Summary};
