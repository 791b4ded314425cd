//! Backstop's decisions: when to run a message, retry it, hold it or park it.
//!
//! There is no I/O and no clock here. Time and jitter are arguments, and a queue's limits are data.

mod batch;
mod cause;
mod context;
mod decision;
mod failure;
mod field;
mod guard;
mod message;
mod opened;
mod pace;
mod parked_key;
mod policy;
mod queue;
pub mod redact;
mod reported;
mod setting_names;
mod settings;
mod stack_trace;
pub mod text;
mod time;
mod timetable;
mod tracker;
mod vars;
mod wait;

pub use batch::{Arrival, Batch, Destination, Ending, Grouping, Job, Plan, Planned};
pub use cause::{CauseId, FailureCause};
pub use context::{CONTEXT_ATTRIBUTE, Context, Reason, State};
pub use decision::{Decision, HoldCause, Judgement, Outcome};
pub use failure::{Cause, Class, Failure, Stage};
pub use field::field_of;
pub use guard::{Outage, Signal};
pub use message::{Attribute, AttributeValue, Attributes, Content, Delivery, Outgoing};
pub use opened::Message;
pub use parked_key::{KeyChange, ParkedKey};
pub use policy::{
    Action, Case, Classifier, History, Policies, PolicyNews, RedriveAction, RedriveVerdict, Ruling, Verdict,
};
pub use queue::{Depth, Limits, QueueInfo, RedrivePolicy};
pub use setting_names::{OTHER_VARIABLE_NAMES, SETTING_NAMES};
pub use settings::{GuardSettings, IdempotencyKey, Order, Settings};
pub use time::{Timestamp, format_duration, parse_duration};
pub use timetable::Timetable;
pub use tracker::Tracker;
pub use vars::{Misspelt, SettingError, Vars};
