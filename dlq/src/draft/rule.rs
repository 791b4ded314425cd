//! Writes the rule that singles out a cause.

use backstop_engine::{Failure, Reason};
use serde::Serialize;

use crate::{Error, JudgedCause, Result};

/// A shorter phrase would match errors of every kind.
const SHORTEST_PHRASE: usize = 4;

/// What a drafted rule does with the failures of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = unknown_treatment)]
pub enum Treatment {
    /// Backs off and tries again, as for any transient failure.
    Retry,
    /// Parks them at once.
    Park,
    /// Drops them, where the operator allows that.
    Discard,
    /// Chooses those that are parked already for a redrive.
    Redrive,
}

fn unknown_treatment(_: &str) -> String {
    "give retry, park, discard or redrive".into()
}

impl Treatment {
    /// The one that differs most from what the cause gets now.
    pub(super) fn other_than_now(cause: &JudgedCause) -> Self {
        match cause.reason {
            _ if cause.error.is_empty() => Self::Redrive,
            Some(Reason::Permanent) => Self::Retry,
            _ => Self::Park,
        }
    }
}

pub(super) struct Rule {
    pub(super) name: String,
    pub(super) toml: String,
}

impl Rule {
    /// `example` is the failure of one of the cause's letters.
    pub(super) fn new(cause: &JudgedCause, example: Option<&Failure>, treatment: Treatment) -> Result<Self> {
        let conditions = match example {
            Some(failure) => conditions(cause, failure),
            None if treatment == Treatment::Redrive => {
                vec![("park-reason", cause.reason.map_or("none", Reason::as_str).into())]
            }
            None => Vec::new(),
        };
        // A rule with no condition matches everything.
        if conditions.is_empty() {
            let id = cause.id();
            return Err(Error::Refused(format!("the cause {id} has no error on record by which a rule could know it")));
        }
        let (table, key, value) = match treatment {
            Treatment::Retry => ("rule", "class", "transient"),
            Treatment::Park => ("rule", "class", "permanent"),
            Treatment::Discard => ("rule", "action", "discard"),
            Treatment::Redrive => ("redrive", "action", "redrive"),
        };
        let name = format!("{treatment}-{}", cause.id());
        let settings = [("name", name.as_str().into())].into_iter().chain(conditions).chain([(key, value.into())]);
        let lines: String = settings.map(|(key, value)| format!("{key} = {value}\n")).collect();
        Ok(Self { toml: format!("[[{table}]]\n{lines}"), name })
    }
}

/// A rule goes into a repository, so it takes only what the masked cause shows of the failure.
fn conditions(cause: &JudgedCause, failure: &Failure) -> Vec<(&'static str, toml::Value)> {
    let is_shown = |text: &&str| !text.is_empty() && cause.error.contains(text);
    let error_type = Some(&*failure.error_type).filter(is_shown);
    let code = failure.code.as_deref().filter(is_shown);
    [
        ("error-type", error_type.map(Into::into)),
        ("code", code.map(Into::into)),
        ("status", failure.status.map(|status| i64::from(status).into())),
        ("error-contains", longest_phrase(cause, failure).map(Into::into)),
        ("stack-contains", frame(cause, failure).map(Into::into)),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key, value?)))
    .collect()
}

/// The function in which it failed, as its stack spells that. Alone, a short name could be part of anything.
fn frame(cause: &JudgedCause, failure: &Failure) -> Option<String> {
    let name = cause.place.rsplit(':').next().filter(|name| !name.is_empty())?;
    let spellings = [format!("in {name}"), format!("{name}("), format!("{name} ("), name.into()];
    spellings.into_iter().find(|spelling| failure.stack.contains(spelling))
}

/// The longest stretch of the error's text that the mask left as it was.
fn longest_phrase<'a>(cause: &'a JudgedCause, failure: &Failure) -> Option<&'a str> {
    let text = match failure.error_type.is_empty() && failure.code.is_none() && failure.status.is_none() {
        true => &*cause.error,
        false => cause.error.split_once(": ")?.1,
    };
    let phrases = text.split(['#', '…']).map(|phrase| phrase.trim_matches(|c: char| !c.is_alphanumeric()));
    let in_the_error = |phrase: &&str| {
        failure.message.contains(phrase) || failure.causes.iter().any(|inner| inner.message.contains(phrase))
    };
    phrases.filter(|phrase| phrase.len() >= SHORTEST_PHRASE).filter(in_the_error).max_by_key(|phrase| phrase.len())
}
