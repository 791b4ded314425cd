//! Tables of test cases, run against a real policy file.

mod expect;
mod junit;
mod report;
mod scenario;
mod values;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use backstop_driver::terminal::printable;
use backstop_engine::text::shorten;
use serde::Deserialize;
use toml::Spanned;

pub use report::{CaseResult, CaseResults, Difference};
pub use scenario::Scenario;

use crate::Policy;
use expect::{Expect, ExpectOfFailure, ExpectOfLetter};
use scenario::Entry;

/// Room for 100,000 cases.
const MAX_FILE_BYTES: usize = 32 << 20;

/// Why a file of cases cannot be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CasesError {
    /// It could not be read as UTF-8 text.
    #[error("{0}")]
    Read(#[from] std::io::Error),
    /// It is over the size limit.
    #[error("a file of cases can be at most {} MiB; split it", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// It holds no case, so running it would prove nothing.
    #[error("there is no [[case]] or [[dead-letter]] in it")]
    Empty,
    /// Something in it is wrong.
    #[error("line {line}: {message}")]
    Invalid {
        /// The line, from 1.
        line: usize,
        /// The fault and its cure.
        message: String,
    },
}

/// Failures and dead letters, each with what a policy should say of it.
///
/// ```
/// use backstop_host::{Cases, Policy};
///
/// let cases: Cases = r#"
///     [[case]]
///     name = "a busy service is retried"
///     status = 503
///     attempts = 2
///     expect = { class = "transient", action = "retry" }
/// "#
/// .parse()?;
/// cases.run(&Policy::stock()?).assert_passed();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Cases(Vec<TestCase>);

#[derive(Debug)]
struct TestCase {
    name: String,
    line: usize,
    scenario: Scenario,
    expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Tables {
    #[serde(default)]
    case: Vec<Spanned<Entry<ExpectOfFailure>>>,
    #[serde(default)]
    dead_letter: Vec<Spanned<Entry<ExpectOfLetter>>>,
}

impl Cases {
    /// Reads a TOML file of cases.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, CasesError> {
        let mut text = String::new();
        File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_string(&mut text)?;
        text.parse()
    }

    /// Runs each case on a new instance of `policy`, so that none depends on another.
    pub fn run(&self, policy: &Policy) -> CaseResults {
        let mut reached = BTreeSet::new();
        let cases = self.0.iter().map(|case| {
            let checked = case.expect.check(policy, &case.scenario);
            reached.extend(checked.rules);
            CaseResult {
                name: case.name.clone(),
                line: case.line,
                answer: checked.answer,
                differences: checked.differences,
            }
        });
        let cases = cases.collect();
        let own_rules = policy.info().rules.iter().filter(|rule| !rule.starts_with(backstop_rules::STOCK_PREFIX));
        let unreached = own_rules.filter(|rule| !reached.contains(*rule)).cloned().collect();
        CaseResults { policy: policy.version().to_string(), cases, unreached }
    }
}

impl FromStr for Cases {
    type Err = CasesError;

    fn from_str(text: &str) -> Result<Self, CasesError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(CasesError::TooLarge);
        }
        let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |offset: usize| 1 + line_ends.partition_point(|end| *end < offset);
        let tables: Tables = toml::from_str(text).map_err(|error| {
            let line = line_of(error.span().map_or(0, |span| span.start));
            // Quoted with escapes, so that what cannot be seen, such as a no-break space, shows.
            let mut source = text.lines().nth(line - 1).unwrap_or_default().to_owned();
            shorten(&mut source, 100);
            CasesError::Invalid { line, message: format!("{}, in {source:?}", printable(error.message())) }
        })?;

        let failures = tables.case.into_iter().map(|entry| read(line_of(entry.span().start), entry.into_inner()));
        let letters = tables.dead_letter.into_iter().map(|entry| read(line_of(entry.span().start), entry.into_inner()));
        let mut cases = failures.chain(letters).collect::<Result<Vec<_>, _>>()?;
        cases.sort_by_key(|case| case.line);
        if cases.is_empty() { Err(CasesError::Empty) } else { Ok(Self(cases)) }
    }
}

fn read<E: Into<Expect>>(line: usize, entry: Entry<E>) -> Result<TestCase, CasesError> {
    let (name, scenario, expect) = entry.split();
    let expect: Expect = expect.into();
    expect.validate(&scenario).map_err(|message| CasesError::Invalid { line, message: message.into() })?;
    Ok(TestCase { name: name.unwrap_or_else(|| format!("the case on line {line}")), line, scenario, expect })
}
