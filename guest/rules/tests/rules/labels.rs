//! Scores the stock rules on labelled errors.

use std::error::Error;
use std::fmt;

use backstop_policy::testing::Case;
use backstop_policy::{Action, Class};
use backstop_rules::Rules;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct File {
    errors: Vec<Labelled>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Labelled {
    error_type: String,
    error_message: String,
    code: Option<String>,
    status: Option<u16>,
    #[serde(default)]
    causes: Vec<LabelledCause>,
    /// A string is the body's text, and anything else is its JSON.
    body: Option<Value>,
    expected: Label,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LabelledCause {
    error_type: String,
    error_message: String,
}

impl Labelled {
    /// Its first attempt, with any quick retry already spent.
    fn case(&self) -> Case {
        let mut case = Case::new(&self.error_type, &self.error_message);
        (case.failure.code, case.failure.status) = (self.code.clone(), self.status);
        case.history.can_retry_now = false;
        case = self.causes.iter().fold(case, |case, cause| case.cause(&cause.error_type, &cause.error_message));
        match &self.body {
            Some(Value::String(text)) => case.body(text.as_str()),
            Some(json) => case.body(json.to_string()),
            None => case,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Label {
    Transient,
    Throttled,
    /// No fault of the message's: it passes once someone mends a bug or a setting.
    Mendable,
    Permanent,
    Unknown,
}

/// How many of a kind were parked on their first attempt.
#[derive(Default)]
pub(crate) struct Parked {
    pub count: usize,
    pub of: usize,
}

#[derive(Default)]
pub(crate) struct Score {
    pub would_pass: Parked,
    pub permanent: Parked,
    unknown: Parked,
    /// One line for each error whose class differs from its label.
    differences: Vec<String>,
}

impl Score {
    pub(crate) fn of(json: &str) -> Result<Self, Box<dyn Error>> {
        let compiled = backstop_rules::compile("")?;
        let rules = Rules::load(&compiled)?;
        let mut score = Self::default();
        for error in serde_json::from_str::<File>(json)?.errors {
            let Case { failure, message, history } = error.case();
            let verdict = rules.classify(&failure, &message, &history).ok_or("no stock rule matched")?;
            let (class, tally) = match error.expected {
                Label::Transient => (Class::Transient, &mut score.would_pass),
                Label::Throttled => (Class::Throttled, &mut score.would_pass),
                Label::Mendable => (Class::Unknown, &mut score.would_pass),
                Label::Permanent => (Class::Permanent, &mut score.permanent),
                Label::Unknown => (Class::Unknown, &mut score.unknown),
            };
            tally.of += 1;
            tally.count += usize::from(verdict.action == Action::Park);
            if verdict.class != class {
                let (label, rule) = (error.expected, verdict.rule);
                score
                    .differences
                    .push(format!("{label:?}, but {rule}: {:?} {:?}", failure.error_type, failure.message));
            }
        }
        Ok(score)
    }

    /// At most one in fifty errors that would pass is parked at once, and at least seven in ten permanent ones are.
    pub(crate) fn meets_the_bar(&self) -> bool {
        self.parks_few_wrongly() && self.permanent.count * 10 >= self.permanent.of * 7
    }

    /// The first half of the bar.
    pub(crate) fn parks_few_wrongly(&self) -> bool {
        self.total() > 0 && self.would_pass.count * 50 <= self.would_pass.of
    }

    fn total(&self) -> usize {
        self.would_pass.of + self.permanent.of + self.unknown.of
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.differences.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        for (kind, parked) in
            [("would pass", &self.would_pass), ("permanent", &self.permanent), ("unknown", &self.unknown)]
        {
            writeln!(f, "{kind}: {} of {} parked at once", parked.count, parked.of)?;
        }
        write!(f, "same class as the label: {} of {}", self.total() - self.differences.len(), self.total())
    }
}
