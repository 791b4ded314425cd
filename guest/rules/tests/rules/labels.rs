//! Scores the stock rules on labelled errors.

use std::error::Error;
use std::fmt;

use backstop_policy::testing::Case;
use backstop_policy::{Action, Class};
use backstop_rules::Rules;
use serde::Deserialize;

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
    expected: Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Label {
    Transient,
    Throttled,
    Permanent,
    Unknown,
}

/// How many of a kind were parked on their first failure.
#[derive(Default)]
struct Parked {
    count: usize,
    of: usize,
}

#[derive(Default)]
pub(crate) struct Score {
    retryable: Parked,
    permanent: Parked,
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
            let Case { mut failure, message, history } = Case::new(&error.error_type, &error.error_message);
            (failure.code, failure.status) = (error.code, error.status);
            let verdict = rules.classify(&failure, &message, &history).ok_or("no stock rule matched")?;
            let (class, tally) = match error.expected {
                Label::Transient => (Class::Transient, &mut score.retryable),
                Label::Throttled => (Class::Throttled, &mut score.retryable),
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

    /// No transient or throttled error is parked at once, and nine in ten permanent ones are.
    pub(crate) fn meets_the_bar(&self) -> bool {
        self.total() > 0 && self.retryable.count == 0 && self.permanent.count * 10 >= self.permanent.of * 9
    }

    fn total(&self) -> usize {
        self.retryable.of + self.permanent.of + self.unknown.of
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.differences.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        for (kind, parked) in
            [("transient or throttled", &self.retryable), ("permanent", &self.permanent), ("unknown", &self.unknown)]
        {
            writeln!(f, "{kind}: {} of {} parked at once", parked.count, parked.of)?;
        }
        write!(f, "same class as the label: {} of {}", self.total() - self.differences.len(), self.total())
    }
}
