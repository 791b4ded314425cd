//! The compiled form of rules: [`MAGIC`], the version, and then a [`Header`] and [`Compiled`] in postcard.
//!
//! Every batch with a failure loads it anew, so the large parts stay as bytes until a verdict needs them.
//! Postcard stores no names: a change to any type here needs a new [`VERSION`], and an enum grows only at its end.
//!
//! Version 1 has no [`Header`].

use backstop_policy::{Class, RedriveAction, Retry};
use serde::{Deserialize, Serialize};

use crate::check::Check;
use crate::facts::Fact;

/// How the names of the stock rules begin. No rule of a user's may.
pub const STOCK_PREFIX: &str = "stock/";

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
        let (_, rest) = Header::split(bytes)?;
        postcard::from_bytes(rest).map_err(|_| LoadError::Damaged)
    }

    #[cfg(feature = "compile")]
    pub(crate) fn encode(&self, header: Header) -> Vec<u8> {
        [MAGIC, &[VERSION], &encode(&header), &encode(self)].concat()
    }
}

/// What a host needs to know of compiled rules, without running them.
///
/// ```
/// let compiled = backstop_rules::compile("[defaults.unknown]\nmax-attempts = 2")?;
/// let own_defaults = backstop_rules::Header::read(&compiled).unwrap().own_defaults;
/// assert!(own_defaults.unknown && !own_defaults.transient);
/// # Ok::<(), backstop_rules::CompileError>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Header {
    /// Whether any rule looks at the stack.
    pub reads_stack: bool,
    /// The classes whose schedule is the user's, in the stock rules too.
    pub own_defaults: OwnDefaults,
    /// Whether the rules take the words of a type's package for signs of the error, as those of version 1 do.
    #[serde(skip)]
    pub misreads_packages: bool,
}

/// Which classes have a `[defaults.CLASS]` of the user's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OwnDefaults {
    /// `[defaults.transient]`.
    pub transient: bool,
    /// `[defaults.throttled]`.
    pub throttled: bool,
    /// `[defaults.unknown]`.
    pub unknown: bool,
}

impl Header {
    /// The header, if the version has one, and the bytes after it.
    pub(crate) fn split(bytes: &[u8]) -> Result<(Option<Self>, &[u8]), LoadError> {
        match bytes.strip_prefix(MAGIC) {
            Some([1, rest @ ..]) => Ok((None, rest)),
            Some([VERSION, rest @ ..]) => {
                let (header, rest) = postcard::take_from_bytes(rest).map_err(|_| LoadError::Damaged)?;
                Ok((Some(header), rest))
            }
            Some([other, ..]) => Err(LoadError::Version(*other)),
            _ => Err(LoadError::Damaged),
        }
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
