//! Turns checked rules into a table and its index.

use std::collections::BTreeMap;

use serde::Serialize;

use super::conditions::Condition;
use crate::facts::Fact;
use crate::format::{self, Column, Rule, Table};
use crate::index::{Key, PHRASE_GOES_ON};

/// A rule as read from a file.
pub(super) struct Draft<Outcome> {
    pub name: String,
    pub conditions: Vec<(Fact, Condition)>,
    pub outcome: Outcome,
}

impl<Outcome> Draft<Outcome> {
    pub(super) fn asks(&self, wanted: &Fact) -> bool {
        self.conditions.iter().any(|(fact, _)| fact == wanted)
    }
}

#[derive(Default)]
pub(super) struct Linked {
    rules: Vec<Vec<u8>>,
    columns: Vec<Column>,
    column_numbers: BTreeMap<Fact, usize>,
    index: Vec<u8>,
}

impl Linked {
    pub(super) fn new<Outcome: Serialize>(drafts: Vec<Draft<Outcome>>) -> Self {
        let mut linked = Self::default();
        let mut entries = Vec::new();
        for (number, Draft { name, mut conditions, outcome }) in (0..PHRASE_GOES_ON).zip(drafts) {
            conditions.sort_by(|(a, _), (b, _)| a.cmp(b));
            let mut rule = Rule { name, columns: Vec::new(), checks: Vec::new(), outcome };
            for (fact, condition) in conditions {
                match condition {
                    Condition::Check(check) => rule.checks.push((fact, check)),
                    Condition::OneOf(values) => {
                        let column = linked.join_column(&fact, number);
                        values.iter().for_each(|value| index(&mut entries, column, &fact, value, number));
                        rule.columns.push(column);
                    }
                }
            }
            linked.rules.push(format::encode(&rule));
        }
        entries.sort_unstable();
        entries.dedup();
        Self { index: entries.into_iter().flat_map(u64::to_le_bytes).collect(), ..linked }
    }

    pub(super) fn table(&self) -> Table<'_> {
        Table {
            rules: self.rules.iter().map(Vec::as_slice).collect(),
            columns: self.columns.clone(),
            index: &self.index,
        }
    }

    /// Records that a rule lists values for a fact, and returns the fact's column.
    fn join_column(&mut self, fact: &Fact, rule: u16) -> usize {
        let column = *self.column_numbers.entry(fact.clone()).or_insert_with(|| {
            self.columns.push(Column { fact: fact.clone(), rules: Vec::new() });
            self.columns.len() - 1
        });
        let (word, bit) = (usize::from(rule / 64), 1 << (rule % 64));
        let rules = &mut self.columns[column].rules;
        match rules.last_mut() {
            Some((last, bits)) if *last == word => *bits |= bit,
            _ => rules.push((word, bit)),
        }
        column
    }
}

fn index(entries: &mut Vec<u64>, column: usize, fact: &Fact, value: &str, rule: u16) {
    let mut key = Key::of_column(column);
    let mut last = value;
    while let Some((word, rest)) = last.split_once(' ').filter(|_| *fact == Fact::Phrase) {
        key = key.then(word, true);
        entries.push(key.entry(PHRASE_GOES_ON));
        last = rest;
    }
    entries.push(key.then(last, fact.ignores_case()).entry(rule));
}
