//! Backstop's decisions: when to run a message, retry it, hold it or park it.
//!
//! There is no I/O and no clock here. Time and jitter are arguments, and a queue's limits are data.

mod context;
mod failure;
mod message;
mod opened;
mod policy;
mod queue;
pub mod text;
mod time;

pub use context::{CONTEXT_ATTRIBUTE, Context, Reason, State};
pub use failure::{Cause, Class, Failure, Stage};
pub use message::{Attribute, AttributeValue, Attributes, Content, Delivery, Outgoing};
pub use opened::Message;
pub use policy::{Action, Case, Classifier, History, Policies, PolicyNews, RedriveAction, RedriveVerdict, Ruling, Verdict};
pub use queue::{Depth, Limits, QueueInfo, RedrivePolicy};
pub use time::{Timestamp, format_duration, parse_duration};
