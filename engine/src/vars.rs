//! Reads settings from a snapshot of variables, with errors that name the variable and the cure.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::parse_duration;
use crate::setting_names::Name;

/// A variable that holds something unusable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is {value:?}: {cure}")]
pub struct SettingError {
    /// The variable.
    pub name: &'static str,
    /// What it holds.
    pub value: String,
    /// What it should hold.
    pub cure: String,
}

/// A variable whose name is a slip for a setting's. Its value is left out, since it may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not a setting: did you mean {meant}? Rename it, or unset it")]
pub struct Misspelt {
    /// The name as it was written.
    pub given: String,
    /// The setting that it resembles.
    pub meant: &'static str,
}

/// A snapshot of variables. A blank one counts as unset, since templates often leave them so.
#[derive(Clone, Debug, Default)]
pub struct Vars(BTreeMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Vars {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Vars {
    /// Those of `pairs` that are Backstop's, or look it.
    pub fn ours_among(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        pairs.into_iter().filter(|(name, _)| Name::of(name) != Name::Foreign).collect()
    }

    /// Fails on the first name that is a slip for a setting's.
    ///
    /// ```
    /// # use backstop_engine::Vars;
    /// let vars = Vars::from_iter([("BACKSTOP_POLCY", "policy.wasm")]);
    /// assert_eq!(vars.refuse_misspelt().unwrap_err().meant, "BACKSTOP_POLICY");
    /// ```
    pub fn refuse_misspelt(&self) -> Result<(), Misspelt> {
        self.names().try_for_each(|given| match Name::of(given) {
            Name::NearMiss(meant) => Err(Misspelt { given: given.into(), meant }),
            _ => Ok(()),
        })
    }

    /// The `BACKSTOP_*` names that resemble no setting, and so deserve a warning.
    pub fn unknown_names(&self) -> impl Iterator<Item = &str> {
        self.names().filter(|name| Name::of(name) == Name::Unknown)
    }

    /// Whether any variable is Backstop's, or looks it.
    pub fn mentions_backstop(&self) -> bool {
        self.names().any(|name| Name::of(name) != Name::Foreign)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| self.text(name).is_some())
    }

    /// The variable's text.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The variable as `read` understands it. `read` fails with the cure.
    pub fn parse<T>(
        &self,
        name: &'static str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, SettingError> {
        self.text(name)
            .map(|value| read(value).map_err(|cure| SettingError { name, value: value.into(), cure }))
            .transpose()
    }

    /// The variable as a number within `range`.
    pub fn number<T>(&self, name: &'static str, range: RangeInclusive<T>) -> Result<Option<T>, SettingError>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.parse(name, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("use a number from {} to {}", range.start(), range.end()))
        })
    }

    /// The variable as a duration.
    pub fn duration(&self, name: &'static str) -> Result<Option<Duration>, SettingError> {
        const RANGE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(3650 * 24);
        self.parse(name, |text| {
            let span = parse_duration(text)?;
            RANGE.contains(&span).then_some(span).ok_or_else(|| "use a time from 1ms to 3650d".into())
        })
    }

    /// The variable as on or off.
    pub fn switch(&self, name: &'static str) -> Result<Option<bool>, SettingError> {
        self.parse(name, |text| match text.to_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Ok(true),
            "false" | "off" | "no" | "0" => Ok(false),
            _ => Err("use true or false".into()),
        })
    }
}
