//! The results of running cases.

use std::fmt;

use backstop_driver::terminal::printable;
use serde::Serialize;

/// The results of one file of cases. It displays as the failed cases and a summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CaseResults {
    /// The version that was tested.
    pub policy: String,
    /// Every case, in the file's order.
    pub cases: Vec<CaseResult>,
    /// The policy's own rules that no case reached.
    pub unreached: Vec<String>,
}

/// The result of one case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CaseResult {
    /// Its name.
    pub name: String,
    /// The line on which it starts.
    pub line: usize,
    /// What the policy said.
    pub answer: String,
    /// Empty if it passed.
    pub differences: Vec<Difference>,
}

/// One way in which an answer was not as expected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The key in `expect`.
    pub field: &'static str,
    /// What the case expects.
    pub expected: String,
    /// What the policy gave.
    pub actual: String,
}

impl CaseResults {
    /// The cases that failed.
    pub fn failures(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| !case.differences.is_empty())
    }

    /// Whether every case passed.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// Panics with the report unless every case passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}");
    }
}

impl fmt::Display for CaseResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for case in self.failures() {
            writeln!(f, "FAILED  {} (line {})", printable(&case.name), case.line)?;
            case.differences.iter().try_for_each(|difference| writeln!(f, "  {difference}"))?;
            writeln!(f, "  the policy said: {}\n", case.answer)?;
        }
        let failed = self.failures().count();
        write!(f, "{}: {} passed, {failed} failed", self.policy, self.cases.len() - failed)?;
        if !self.unreached.is_empty() {
            write!(f, "\nRules that no case reached: {}", printable(&self.unreached.join(", ")))?;
        }
        Ok(())
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: expected {}, got {}", self.field, printable(&self.expected), printable(&self.actual))
    }
}
