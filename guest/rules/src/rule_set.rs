//! Finds the first rule that matches, looking at as few rules and facts as it can.
//!
//! All rules start as candidates. The first candidate's indexed facts are looked up, and each lookup
//! strikes out every rule that lists other values for that fact. So a fact is worked out at most once,
//! and only if a rule that could still win asks about it.

use std::cell::OnceCell;

use serde::de::DeserializeOwned;

use crate::facts::{Fact, Facts};
use crate::format::{Rule, Table};
use crate::index::{Key, PHRASE_GOES_ON};

pub(crate) struct RuleSet<'a, Outcome> {
    table: Table<'a>,
    decoded: Vec<OnceCell<Box<Rule<Outcome>>>>,
}

impl<'a, Outcome: DeserializeOwned> RuleSet<'a, Outcome> {
    pub(crate) fn new(table: Table<'a>) -> Self {
        Self { decoded: table.rules.iter().map(|_| OnceCell::new()).collect(), table }
    }

    pub(crate) fn rules(&self) -> impl ExactSizeIterator<Item = &Rule<Outcome>> {
        (0..self.decoded.len()).map(|number| self.rule(number))
    }

    /// Panics on a damaged rule: skipping it would hand its messages to a rule that was not meant for them.
    fn rule(&self, number: usize) -> &Rule<Outcome> {
        self.decoded[number].get_or_init(|| postcard::from_bytes(self.table.rules[number]).expect("damaged rule"))
    }

    pub(crate) fn first_match(&self, facts: &Facts<'_>) -> Option<&Rule<Outcome>> {
        let words = self.decoded.len().div_ceil(64);
        let mut sets = vec![0; 2 * words + self.table.columns.len().div_ceil(64)];
        let (struck_out, sets) = sets.split_at_mut(words);
        let (listed, looked_up) = sets.split_at_mut(words);

        let mut from = 0;
        'rules: while let Some(number) = first_clear(struck_out, from).filter(|number| *number < self.decoded.len()) {
            from = number + 1;
            let rule = self.rule(number);
            for &column in &rule.columns {
                if !insert(looked_up, column) {
                    continue;
                }
                self.look_up(column, facts, listed);
                for &(word, rules) in &self.table.columns[column].rules {
                    struck_out[word] |= rules & !std::mem::take(&mut listed[word]);
                }
                if contains(struck_out, number) {
                    continue 'rules;
                }
            }
            if rule.checks.iter().all(|(fact, check)| check.holds(fact, facts)) {
                return Some(rule);
            }
        }
        None
    }

    /// Adds to `listed` each rule that lists one of the values that this column's fact has.
    fn look_up(&self, column: usize, facts: &Facts<'_>, listed: &mut [u64]) {
        let mut mark = |key: Key| {
            let mut goes_on = false;
            for rule in key.rules_in(self.table.index) {
                if rule == PHRASE_GOES_ON {
                    goes_on = true;
                } else {
                    insert(listed, rule.into());
                }
            }
            goes_on
        };
        let root = Key::of_column(column);
        match &self.table.columns[column].fact {
            Fact::Phrase => {
                let words = facts.prose();
                for start in 0..words.len() {
                    let mut key = root;
                    for word in &words[start..] {
                        key = key.then(word, true);
                        if !mark(key) {
                            break;
                        }
                    }
                }
            }
            fact => {
                let ignore_case = fact.ignores_case();
                facts.any(fact, &mut |value| {
                    mark(root.then(value, ignore_case));
                    false
                });
            }
        }
    }
}

fn contains(set: &[u64], bit: usize) -> bool {
    set[bit / 64] & (1 << (bit % 64)) != 0
}

/// Returns whether the bit was clear.
fn insert(set: &mut [u64], bit: usize) -> bool {
    let was_clear = !contains(set, bit);
    set[bit / 64] |= 1 << (bit % 64);
    was_clear
}

fn first_clear(set: &[u64], mut from: usize) -> Option<usize> {
    loop {
        let clear = !set.get(from / 64)? >> (from % 64);
        if clear != 0 {
            return Some(from + clear.trailing_zeros() as usize);
        }
        from = (from / 64 + 1) * 64;
    }
}
