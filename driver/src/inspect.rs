//! What a broker tells `backstop doctor` and `backstop status`.

use std::time::Duration;

use backstop_engine::Order;
use serde::Serialize;

/// What the policy and the settings ask of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// The most attempts that a failing message was seen to get.
    pub attempts: u32,
    /// The longest that one was seen to be retried for.
    pub retry_time: Duration,
    /// What parking does to a group.
    pub order: Order,
}

/// What a broker found in a queue's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkup {
    /// What is wrong.
    pub findings: Vec<Finding>,
    /// What it could not check.
    pub unread: Vec<Unread>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Messages are lost or wrongly parked in ordinary use.
    Problem,
    /// That happens under stress, or would go unnoticed.
    Warning,
    /// It is only worth knowing.
    Note,
}

/// A setting that loses or wrongly parks messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// The check's name, such as `no-dlq`.
    pub check: &'static str,
    /// What is wrong and what follows from it, in sentences.
    pub found: String,
    /// What to do.
    pub cure: String,
}

/// Something that could not be read, and so was not checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unread {
    /// Such as `the dead-letter queue`.
    pub what: String,
    /// What the broker said.
    pub why: String,
}

/// A count that only some brokers have, such as a group's lag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Figure {
    /// Its name in JSON, such as `retries_waiting`.
    pub key: &'static str,
    /// Its name for people, such as `Retries waiting`.
    pub label: &'static str,
    /// The count.
    pub value: u64,
}
