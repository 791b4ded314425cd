//! The compiled form of rules: a header, then [`Compiled`] in postcard.
//!
//! Every batch with a failure loads it anew, so the large parts stay as bytes until a verdict needs them.
//! Postcard stores no names: a change to any type here needs a new [`VERSION`], and an enum grows only at its end.
//!
//! The header is [`MAGIC`], the version, and a byte that is 1 if any rule looks at the stack. The host reads that
//! byte, to spare other policies the copy. Version 1 has no such byte.

use backstop_policy::{Class, RedriveAction, Retry};
use serde::{Deserialize, Serialize};

use crate::check::Check;

const MAGIC: &[u8] = b"backstop-rules\0";
const VERSION: u8 = 2;

/// Why compiled rules could not be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The bytes are something else, or were cut short.
    #[error("the settings are not compiled rules, or are damaged; run `backstop policy build` again")]
    Damaged,
    /// They come from another release.
    #[error("the rules are in format {0}, not {VERSION}; run `backstop policy build` again")]
    Version(u8),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Compiled<'a> {
    pub name: &'a str,
    pub version: &'a str,
    #[serde(borrow)]
    pub classify: Table<'a>,
    #[serde(borrow)]
    pub redrive: Table<'a>,
}

impl<'a> Compiled<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, LoadError> {
        match bytes.strip_prefix(MAGIC) {
            Some([1, rest @ ..] | [VERSION, _, rest @ ..]) => {
                postcard::from_bytes(rest).map_err(|_| LoadError::Damaged)
            }
            Some([other, ..]) => Err(LoadError::Version(*other)),
            _ => Err(LoadError::Damaged),
        }
    }

    #[cfg(feature = "compile")]
    pub(crate) fn encode(&self, reads_stack: bool) -> Vec<u8> {
        [MAGIC, &[VERSION, reads_stack.into()], &encode(self)].concat()
    }
}

#[cfg(feature = "compile")]
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("every type of the format has a known length")
}

/// An ordered list of rules, with their index.
#[derive(Serialize, Deserialize)]
pub(crate) struct Table<'a> {
    /// Each an encoded [`Rule`].
    #[serde(borrow)]
    pub rules: Vec<&'a [u8]>,
    pub columns: Vec<Column>,
    pub index: &'a [u8],
}

/// A fact whose exact values are in the index.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Column {
    pub fact: Fact,
    /// The rules that list values for it: the non-zero words of a bit set, each with its place.
    pub rules: Vec<(usize, u64)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rule<Outcome> {
    pub name: String,
    /// Columns in which the index must name this rule.
    pub columns: Vec<usize>,
    /// Conditions that the index cannot answer.
    pub checks: Vec<(Fact, Check)>,
    pub outcome: Outcome,
}

/// Something that a rule can ask about. The cheapest to work out come first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Fact {
    Stage,
    StatedClass,
    Class,
    Attempts,
    Age,
    FailingFor,
    Redrives,
    Rule,
    ParkReason,
    ConsumerVersion,
    PolicyVersion,
    Group,
    Queue,
    ErrorType,
    Attribute(String),
    Status,
    Code,
    ErrorText,
    Phrase,
    Body,
    Field(String),
    Causes,
    Stack,
    Evidence,
}

impl Fact {
    /// Names from programs match in any case; the producer's data matches exactly.
    pub(crate) fn ignores_case(&self) -> bool {
        matches!(self, Self::ErrorType | Self::Code | Self::ErrorText | Self::Phrase | Self::ParkReason)
    }
}

/// What a `[[rule]]` decides.
#[derive(Serialize, Deserialize)]
pub(crate) struct Treatment {
    pub class: Class,
    pub step: Step,
    pub sign_of_outage: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    Retry(Retry),
    Park,
    Discard,
}

/// What a `[[redrive]]` rule decides.
#[derive(Serialize, Deserialize)]
pub(crate) struct Disposal {
    pub action: RedriveAction,
    pub reason: Option<String>,
}
