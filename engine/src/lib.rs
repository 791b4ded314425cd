//! Backstop's decisions: when to run a message, retry it, hold it or park it.
//!
//! There is no I/O and no clock here. Time and jitter are arguments, and a queue's limits are data.

mod batch;
mod cause;
mod content;
mod context;
mod decision;
mod failure;
mod field;
mod guard;
mod limits;
mod message;
mod opened;
mod pace;
mod parked_key;
mod policy;
mod queue;
pub mod redact;
mod seen;
mod setting_names;
mod settings;
pub mod text;
mod time;
mod timetable;
mod tracker;
mod vars;
mod wait;

pub use batch::{Arrival, Batch, Destination, Ending, Grouping, Job, Plan, Planned};
pub use cause::{Cause, CauseId};
pub use content::{Attribute, AttributeValue, Attributes, Body, Content};
pub use context::{CONTEXT_ATTRIBUTE, Context, Reason, State};
pub use decision::{Decision, HoldCause, JudgedFailure, Outcome};
pub use failure::{Class, Failure, InnerError, Stage};
pub use field::field_of;
pub use guard::{Claim, Exchange, GuardState, Incident, Merged, News, Outage, Signal};
pub use limits::Limits;
pub use message::{Delivery, LogPosition, Outgoing};
pub use opened::Message;
pub use parked_key::{KeyChange, ParkedKey};
pub use policy::{
    Action, Case, Classifier, History, Policies, PolicyAnswer, PolicyNews, RedriveAction, RedriveVerdict, Verdict,
};
pub use queue::{Depth, QueueInfo, Wait};
pub use setting_names::{OTHER_VARIABLE_NAMES, SETTING_NAMES};
pub use settings::{GuardSettings, IdempotencyKey, Order, Settings};
pub use time::{Timestamp, format_duration, parse_duration};
pub use timetable::Timetable;
pub use tracker::Tracker;
pub use vars::{Misspelt, SettingError, Vars};
