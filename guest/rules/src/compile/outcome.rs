//! Reads whole rules: their conditions, and the keys that say what they decide.

use backstop_policy::{Class, RedriveAction, Retry};

use super::conditions::{self, REDRIVE_KEYS, RULE_KEYS, SHARED_KEYS};
use super::entry::{Entry, Result};
use super::link::Draft;
use super::schedule::{self, Defaults};
use crate::facts::CLASSES;
use crate::format::{Disposal, Step, Treatment};

/// With the rule's name, it must fit the contract's 1 KiB.
const MAX_REASON_BYTES: usize = 800;

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Retry,
    RetryNow,
    Park,
    Discard,
}

const ACTIONS: [(&str, Action); 4] =
    [("retry", Action::Retry), ("retry-now", Action::RetryNow), ("park", Action::Park), ("discard", Action::Discard)];

pub(super) fn rule(table: &Entry<'_>, name: String, defaults: &Defaults) -> Result<Draft<Treatment>> {
    let keys = [&["name"], SHARED_KEYS, RULE_KEYS, &["class", "action", "sign-of-outage"], schedule::KEYS].concat();
    table.check_keys(&keys, "in [[rule]]")?;
    let conditions = conditions::read(table, RULE_KEYS)?;

    let class = table.get("class").map(|entry| entry.choice(&CLASSES)).transpose()?.map(|(_, class)| class);
    let action = table.get("action").map(|entry| entry.choice(&ACTIONS)).transpose()?.map(|(_, action)| action);
    let schedule_key = table.members().find(|entry| schedule::KEYS.contains(&entry.key));
    let class = match (class, action) {
        (Some(class), _) => class,
        (None, Some(Action::Park | Action::Discard)) => Class::Permanent,
        (None, None) if schedule_key.is_none() => {
            return Err(table.problem(format!("`{name}` decides nothing; give it a `class` or an `action`")));
        }
        (None, _) => Class::Transient,
    };
    let step =
        match (action.unwrap_or(if class == Class::Permanent { Action::Park } else { Action::Retry }), schedule_key) {
            (Action::Park | Action::Discard, Some(entry)) => {
                let cure = r#"remove it, or set `action = "retry"`"#;
                return Err(
                    entry.problem(format!("`{}` has no effect, since `{name}` does not retry; {cure}", entry.key))
                );
            }
            (Action::Discard, None) if conditions.is_empty() => {
                return Err(
                    table.problem(format!("`{name}` would discard every message that fails; give it a condition"))
                );
            }
            (Action::Park, None) => Step::Park,
            (Action::Discard, None) => Step::Discard,
            (retry, _) => Step::Retry(Retry {
                retry_now: retry == Action::RetryNow,
                ..schedule::read(table, defaults.of(class))?
            }),
        };
    let sign_of_outage = table.get("sign-of-outage").map_or(Ok(true), |entry| entry.flag())?;
    Ok(Draft { name, conditions, outcome: Treatment { class, step, sign_of_outage } })
}

pub(super) fn redrive(table: &Entry<'_>, name: String) -> Result<Draft<Disposal>> {
    table.check_keys(&[&["name"], SHARED_KEYS, REDRIVE_KEYS, &["action", "reason"]].concat(), "in [[redrive]]")?;
    let conditions = conditions::read(table, REDRIVE_KEYS)?;

    let actions =
        [("redrive", RedriveAction::Redrive), ("keep", RedriveAction::Keep), ("discard", RedriveAction::Discard)];
    let no_action =
        || table.problem(format!("`{name}` has no `action`; set it to \"redrive\", \"keep\" or \"discard\""));
    let (_, action) = table.get("action").ok_or_else(no_action)?.choice(&actions)?;
    let reason = table.get("reason").map(|entry| match entry.text()? {
        text if text.len() > MAX_REASON_BYTES => Err(entry.expected(&format!("at most {MAX_REASON_BYTES} bytes"))),
        text => Ok(text.trim().replace("\r\n", "\n")),
    });
    Ok(Draft { name, conditions, outcome: Disposal { action, reason: reason.transpose()? } })
}
