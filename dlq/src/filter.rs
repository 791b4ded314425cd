//! Chooses dead letters without a policy. Journals store a filter as it is.

use std::borrow::Cow;
use std::time::Duration;

use backstop_engine::{AttributeValue, Class, Content, Failure, Reason, Timestamp};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{JudgedCause, Letter, Unreadable, fields, queue_name};

/// Every field that is set must match. A list matches if any of its items does, except that
/// `attributes` and `fields` need a match for each name.
///
/// ```
/// use backstop_dlq::Filter;
///
/// let filter = Filter { errors: vec!["timed out".into()], ..Filter::default() };
/// assert!(!filter.is_empty());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// [Ids of causes](JudgedCause::id), as a summary gives them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    /// Classes. A message with no context is of class `unknown`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<Class>,
    /// Names of rules.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Pattern>,
    /// Reasons for parking.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
    /// Text in the error, its code or its causes, in any letter case.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// Arrived at or after this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    /// Arrived before this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Moment>,
    /// Names and values of attributes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<(String, Pattern)>,
    /// Dotted paths and values in a JSON body, looking through SNS, EventBridge and S3 envelopes, Base64 and gzip.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<(String, Pattern)>,
    /// Message groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Pattern>,
    /// Names or ARNs of the queues that they claim to come from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Pattern>,
    /// First ids, or ids on the dead-letter queue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// Ids of the runs that replayed them, after which they failed again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub came_back: Vec<String>,
}

/// A point in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// This instant.
    At(Timestamp),
    /// This many seconds before the work began.
    SecondsAgo(u64),
}

/// A whole value, in which `*` stands for any run of characters and `?` for one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Pattern {
    text: String,
    wildcards: Option<WildMatch>,
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self { wildcards: text.contains(['*', '?']).then(|| WildMatch::new(&text)), text }
    }
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl Pattern {
    pub(crate) fn fits(&self, value: &str) -> bool {
        self.wildcards.as_ref().map_or_else(|| self.text == value, |wildcards| wildcards.matches(value))
    }
}

impl Filter {
    /// Whether it has no condition, and so matches everything.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether `letter` matches, for work that began at `began`.
    pub fn matches(&self, letter: &Letter, began: Timestamp) -> bool {
        self.examine(letter, began) == Ok(true)
    }

    /// Like [`matches`](Self::matches), but says so if all else matches and the body's fields cannot be read.
    pub fn examine(&self, letter: &Letter, began: Timestamp) -> Result<bool, Unreadable> {
        let all_else_matches = self.matches_but_for_fields(letter, began);
        if !all_else_matches || self.fields.is_empty() {
            return Ok(all_else_matches);
        }
        fields::pass(&letter.content().body, |layers| {
            each_name(&self.fields, |path, wanted| {
                layers.iter().flat_map(|body| body.fields(path)).any(|value| wanted.fits(&value))
            })
        })
    }

    pub(crate) fn admits_arrival(&self, at: Timestamp, began: Timestamp) -> bool {
        let instant = |moment| match moment {
            Moment::At(at) => at,
            Moment::SecondsAgo(seconds) => began - Duration::from_secs(seconds),
        };
        self.since.is_none_or(|since| at >= instant(since)) && self.until.is_none_or(|until| at < instant(until))
    }

    fn matches_but_for_fields(&self, letter: &Letter, began: Timestamp) -> bool {
        let (content, source) = (letter.content(), letter.source().unwrap_or_default());
        any(&self.ids, |id| id == letter.id() || *id == letter.delivery.id)
            && any(&self.classes, |class| *class == letter.class())
            && any(&self.rules, |rule| rule.fits(letter.rule()))
            && any(&self.reasons, |reason| Some(*reason) == letter.reason())
            && any(&self.groups, |wanted| content.group.as_ref().is_some_and(|group| wanted.fits(group)))
            && any(&self.sources, |wanted| wanted.fits(source) || wanted.fits(queue_name(source)))
            && any(&self.came_back, |run| letter.came_back_from() == Some(run))
            && self.admits_arrival(letter.arrived_at(), began)
            && each_name(&self.attributes, |name, wanted| {
                attribute_values(content, name).any(|value| wanted.fits(&value))
            })
            && any(&self.errors, |text| letter.error().is_some_and(|error| mentions(error, text)))
            && (self.causes.is_empty() || self.causes.contains(&JudgedCause::of(letter).id()))
    }
}

/// A name may repeat, and any of its values counts. A null is no value.
pub(crate) fn attribute_values<'a>(content: &'a Content, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    let values =
        content.attributes.iter().filter(move |(other, value)| *other == name && value.value != AttributeValue::Null);
    values.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()))
}

fn any<T>(wanted: &[T], passes: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(passes)
}

fn each_name(wanted: &[(String, Pattern)], passes: impl Fn(&str, &Pattern) -> bool) -> bool {
    wanted.iter().all(|(name, _)| wanted.iter().any(|(same, value)| same == name && passes(name, value)))
}

fn mentions(error: &Failure, text: &str) -> bool {
    let text = text.to_lowercase();
    error_lines(error).any(|line| line.contains(&text))
}

/// The texts in which an error is searched, in lower case.
pub(crate) fn error_lines(error: &Failure) -> impl Iterator<Item = String> {
    let causes = error.causes.iter().map(|cause| format!("{}: {}", cause.error_type, cause.message));
    let lines =
        [format!("{}: {}", error.error_type, error.message)].into_iter().chain(error.code.clone()).chain(causes);
    lines.map(|line| line.to_lowercase())
}
