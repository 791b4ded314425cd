//! Conditions that have to look at a value, rather than look it up.

use std::cell::OnceCell;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::evidence::Evidence;
use crate::facts::{Fact, Facts};
use crate::search::contains;

#[derive(Serialize, Deserialize)]
pub(crate) enum Check {
    /// Any of these patterns, with `*` and `?`.
    Like(Vec<String>),
    /// Any of these substrings, in lower case.
    Contains(Vec<String>),
    /// Any of these regular expressions.
    Matches(Vec<LazyRegex>),
    /// A number from the first to the second.
    Within(f64, f64),
    /// No value at all.
    Missing,
    /// Any of this evidence.
    Shows(Vec<Evidence>),
}

impl Check {
    pub(crate) fn holds(&self, fact: &Fact, facts: &Facts<'_>) -> bool {
        match self {
            Self::Like(patterns) => {
                facts.any(fact, &mut |value| patterns.iter().any(|pattern| like(pattern, value, fact.ignores_case())))
            }
            Self::Contains(needles) => {
                let text = facts.lower_case(fact);
                needles.iter().any(|needle| contains(text, needle))
            }
            Self::Matches(regexes) => facts.any(fact, &mut |value| regexes.iter().any(|regex| regex.is_match(value))),
            Self::Within(low, high) => match facts.count(fact) {
                Some(count) => (*low..=*high).contains(&f64::from(count)),
                None => facts.any(fact, &mut |value| value.parse().is_ok_and(|n: f64| (*low..=*high).contains(&n))),
            },
            Self::Missing => !facts.any(fact, &mut |_| true),
            Self::Shows(wanted) => wanted.iter().any(|evidence| facts.shows(*evidence)),
        }
    }
}

/// A regular expression that the compiler has checked, built when it is first tried.
#[derive(Serialize, Deserialize)]
pub(crate) struct LazyRegex {
    pub pattern: String,
    #[serde(skip)]
    pub built: OnceCell<Option<Regex>>,
}

impl LazyRegex {
    fn is_match(&self, text: &str) -> bool {
        self.built.get_or_init(|| Regex::new(&self.pattern).ok()).as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

/// Whether all of `text` fits `pattern`, where `*` is any run of characters and `?` is one.
fn like(pattern: &str, text: &str, ignore_case: bool) -> bool {
    let (wanted, given) = (pattern.as_bytes(), text.as_bytes());
    let next_char = |at: usize| text.ceil_char_boundary(at + 1);
    let (mut p, mut t) = (0, 0);
    // Only the last `*` ever needs to take more.
    let mut last_star = None;
    while t < given.len() {
        match wanted.get(p) {
            Some(b'*') => {
                p += 1;
                last_star = Some((p, t));
            }
            Some(b'?') => (p, t) = (p + 1, next_char(t)),
            Some(byte) if *byte == given[t] || ignore_case && byte.eq_ignore_ascii_case(&given[t]) => {
                (p, t) = (p + 1, t + 1);
            }
            _ => {
                let Some((after_star, taken)) = last_star else { return false };
                (p, t) = (after_star, next_char(taken));
                last_star = Some((p, t));
            }
        }
    }
    wanted[p..].iter().all(|byte| *byte == b'*')
}
