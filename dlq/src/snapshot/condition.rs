//! A filter, split into one test for each facet that it asks about.

use std::collections::BTreeMap;

use super::facet::Facet;
use crate::{Filter, Pattern};

/// A letter meets it if any value of its facet is accepted.
pub(super) struct Condition<'a> {
    pub(super) facet: Facet,
    test: Test<'a>,
}

enum Test<'a> {
    Is(Vec<&'a str>),
    Fits(Vec<&'a Pattern>),
    Contains(Vec<String>),
}

impl Condition<'_> {
    pub(super) fn accepts(&self, value: &str) -> bool {
        match &self.test {
            Test::Is(texts) => texts.contains(&value),
            Test::Fits(patterns) => patterns.iter().any(|pattern| pattern.fits(value)),
            Test::Contains(texts) => texts.iter().any(|text| value.contains(text)),
        }
    }

    fn is_set(&self) -> bool {
        match &self.test {
            Test::Is(texts) => !texts.is_empty(),
            Test::Fits(patterns) => !patterns.is_empty(),
            Test::Contains(texts) => !texts.is_empty(),
        }
    }
}

/// All but those on fields, and those on causes and times, which a snapshot's rows answer by themselves.
pub(super) fn conditions(filter: &Filter) -> Vec<Condition<'_>> {
    let Filter {
        classes,
        rules,
        reasons,
        errors,
        attributes,
        groups,
        sources,
        ids,
        came_back,
        fields: _,
        causes: _,
        since: _,
        until: _,
    } = filter;
    let fixed = [
        (Facet::Id, Test::Is(ids.iter().map(String::as_str).collect())),
        (Facet::CameBack, Test::Is(came_back.iter().map(String::as_str).collect())),
        (Facet::Class, Test::Is(classes.iter().map(|class| class.as_str()).collect())),
        (Facet::Reason, Test::Is(reasons.iter().map(|reason| reason.as_str()).collect())),
        (Facet::Rule, Test::Fits(rules.iter().collect())),
        (Facet::Group, Test::Fits(groups.iter().collect())),
        (Facet::Source, Test::Fits(sources.iter().collect())),
        (Facet::Error, Test::Contains(errors.iter().map(|text| text.to_lowercase()).collect())),
    ];
    let fixed = fixed.into_iter().map(|(facet, test)| Condition { facet, test }).filter(Condition::is_set);
    fixed.chain(for_each_name(attributes, Facet::Attribute)).collect()
}

pub(super) fn field_conditions(filter: &Filter) -> Vec<Condition<'_>> {
    for_each_name(&filter.fields, Facet::Field)
}

fn for_each_name(wanted: &[(String, Pattern)], facet: fn(String) -> Facet) -> Vec<Condition<'_>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    wanted.iter().for_each(|(name, pattern)| by_name.entry(name).or_default().push(pattern));
    by_name
        .into_iter()
        .map(|(name, patterns)| Condition { facet: facet(name.clone()), test: Test::Fits(patterns) })
        .collect()
}
