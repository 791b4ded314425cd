//! The answer to the check event, as a function writes it and the doctor reads it.

use backstop_driver::{Error, Result};
use serde::{Deserialize, Serialize};

/// What a function found that it can reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckReport {
    /// The release of Backstop in the function.
    pub release: String,
    /// Whether every part is in reach.
    pub ok: bool,
    /// Each thing that was tried.
    pub parts: Vec<CheckedPart>,
}

/// One thing that a function needs, and how trying it ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedPart {
    /// What it is.
    pub part: Part,
    /// Its ARN, id or version, where that is known.
    pub name: String,
    /// How trying it ended.
    pub reach: Reach,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// Something that a function needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// Its policy.
    Policy,
    /// An event source mapping.
    Mapping,
    /// A queue that it consumes.
    Queue,
    /// That queue's dead-letter queue.
    DeadLetterQueue,
    /// The state table.
    Table,
    /// Something that a later release checks.
    #[serde(other)]
    Other,
}

/// How trying a part ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    /// It answered, and is fit for use.
    Ok,
    /// The role may not use it.
    Denied,
    /// It does not exist. SQS can also say this of a queue that the role may not see.
    NotFound,
    /// It did not answer, or was throttled.
    Unreachable,
    /// The function could not tell where it is.
    NotChecked,
    /// It answered, and is not fit for use.
    #[serde(other)]
    Unusable,
}

impl CheckReport {
    pub(super) fn new(parts: Vec<CheckedPart>) -> Self {
        Self { release: env!("CARGO_PKG_VERSION").into(), ok: parts.iter().all(|part| part.reach == Reach::Ok), parts }
    }
}

impl CheckedPart {
    pub(super) fn new(part: Part, name: &str, tried: Result<()>) -> Self {
        let reach = match &tried {
            Ok(()) => Reach::Ok,
            Err(Error::Denied(_)) => Reach::Denied,
            Err(Error::NotFound(_)) => Reach::NotFound,
            Err(Error::Unavailable(_)) => Reach::Unreachable,
            Err(_) => Reach::Unusable,
        };
        Self { part, name: name.into(), reach, problem: tried.err().map(|error| error.to_string()) }
    }
}
