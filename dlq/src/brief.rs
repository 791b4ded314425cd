//! A dead letter in one line.

use backstop_engine::{Body, Class, Reason, Timestamp};
use serde::Serialize;

use crate::{JudgedCause, Letter};

/// What a list gives of a dead letter. It has no body.
#[derive(Clone, Debug, Serialize)]
pub struct Brief<'a> {
    /// Its first id.
    pub id: &'a str,
    /// Its id on the dead-letter queue.
    pub message_id: &'a str,
    /// When it was parked.
    pub arrived_at: Timestamp,
    /// The queue that it claims to come from.
    pub source: Option<&'a str>,
    /// Its message group.
    pub group: Option<&'a str>,
    /// Its key, on a broker that has keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<&'a Body>,
    /// The [id](JudgedCause::id) of its cause.
    pub cause: String,
    /// The class of its last failure.
    pub class: Class,
    /// The rule that parked it, or nothing.
    pub rule: &'a str,
    /// Why Backstop parked it.
    pub reason: Option<Reason>,
    /// Its error's type and text, or nothing.
    pub error: String,
    /// How often it has been replayed.
    pub redrives: u32,
}

impl<'a> Brief<'a> {
    /// The line for one letter.
    pub fn of(letter: &'a Letter) -> Self {
        Self {
            id: letter.id(),
            message_id: &letter.delivery.id,
            arrived_at: letter.arrived_at(),
            source: letter.source(),
            group: letter.content().group.as_deref(),
            key: letter.content().key.as_ref(),
            cause: JudgedCause::of(letter).id(),
            class: letter.class(),
            rule: letter.rule(),
            reason: letter.reason(),
            error: letter.error().map(|error| format!("{}: {}", error.error_type, error.message)).unwrap_or_default(),
            redrives: letter.redrives(),
        }
    }
}
