//! Reads the keys that say how to retry.

use backstop_policy::{Class, Delays, Millis, Retry};

use super::entry::{Entry, Result};

pub(super) const KEYS: &[&str] = &["backoff", "tiers", "max-attempts", "give-up-after"];
const RETRIED_CLASSES: [&str; 3] = ["transient", "throttled", "unknown"];
const MAX_FACTOR: f64 = 100.0;
/// The tiers of a class are copied into each of its rules.
const MAX_TIERS: usize = 1000;

/// The schedule of each class that is retried, in the order of [`RETRIED_CLASSES`].
pub(super) struct Defaults([Retry; 3]);

impl Defaults {
    pub(super) fn none() -> Self {
        Self(RETRIED_CLASSES.map(|_| Retry::tiers([])))
    }

    /// Lays a file's `[defaults.CLASS]` over these.
    pub(super) fn apply(&mut self, file: &Entry<'_>) -> Result<()> {
        let Some(defaults) = file.get("defaults") else { return Ok(()) };
        defaults.check_keys(&RETRIED_CLASSES, "in [defaults]")?;
        for (class, schedule) in RETRIED_CLASSES.iter().zip(&mut self.0) {
            let Some(table) = defaults.get(class) else { continue };
            table.check_keys(KEYS, &format!("in [defaults.{class}]"))?;
            *schedule = read(&table, schedule)?;
        }
        Ok(())
    }

    pub(super) fn of(&self, class: Class) -> &Retry {
        let [transient, throttled, unknown] = &self.0;
        match class {
            Class::Transient => transient,
            Class::Throttled => throttled,
            Class::Unknown | Class::Permanent => unknown,
        }
    }
}

/// Whether a file's `[defaults.CLASS]` says anything.
pub(super) fn sets_defaults(file: &Entry<'_>, class: &str) -> bool {
    let table = file.get("defaults").and_then(|defaults| defaults.get(class));
    table.is_some_and(|table| table.members().next().is_some())
}

/// The schedule that a table states, with what it leaves out taken from `base`.
pub(super) fn read(table: &Entry<'_>, base: &Retry) -> Result<Retry> {
    // An inherited bound must not cut short a schedule that the user wrote out.
    let mut retry = match (table.get("backoff"), table.get("tiers")) {
        (Some(_), Some(tiers)) => return Err(tiers.problem("`backoff` and `tiers` both set the waits; keep one")),
        (Some(backoff), None) => {
            Retry { delays: self::backoff(&backoff, &base.delays)?, give_up_after: None, ..base.clone() }
        }
        (None, Some(tiers)) => self::tiers(&tiers)?,
        (None, None) => base.clone(),
    };
    let max_attempts = table.get("max-attempts").map(|entry| entry.positive_count()).transpose()?;
    let give_up_after = table.get("give-up-after").map(|entry| wait(&entry)).transpose()?;
    if max_attempts.is_some() || give_up_after.is_some() {
        (retry.max_attempts, retry.give_up_after) = (max_attempts, give_up_after);
    }
    if let (Some(tiers), Delays::Tiers(waits), Some(attempts)) = (table.get("tiers"), &retry.delays, max_attempts)
        && (attempts as usize) <= waits.len()
    {
        let needed = waits.len() + 1;
        return Err(
            tiers.problem(format!("`max-attempts = {attempts}` ends before these tiers do; they need {needed}"))
        );
    }
    Ok(retry)
}

fn tiers(entry: &Entry<'_>) -> Result<Retry> {
    let waits = entry.each(wait)?;
    if waits.len() > MAX_TIERS {
        let cure = "the last repeats until `max-attempts`, so leave out the rest";
        return Err(entry.problem(format!("`tiers` can list at most {MAX_TIERS} waits; {cure}")));
    }
    Ok(Retry::tiers(waits))
}

fn backoff(entry: &Entry<'_>, base: &Delays) -> Result<Delays> {
    let (base_first, base_max) = (base.after(1), base.after(u32::MAX));
    if !entry.is_table() {
        let first = wait(entry)?;
        return Ok(Delays::Backoff { first, factor: 2.0, max: base_max.max(first) });
    }
    entry.check_keys(&["first", "factor", "max"], "in `backoff`")?;
    let time = |key| entry.get(key).map(|entry| wait(&entry)).transpose();
    let (first, max) = match (time("first")?, time("max")?) {
        (Some(first), Some(max)) if max < first => return Err(entry.problem("`max` is shorter than `first`; raise it")),
        (Some(first), max) => (first, max.unwrap_or(base_max.max(first))),
        (None, max) => (base_first, max.unwrap_or(base_max)),
    };
    let factor = entry.get("factor").map_or(Ok(2.0), |factor| {
        let number = factor.scalar()?.trim().parse().ok().filter(|number| (1.0..=MAX_FACTOR).contains(number));
        number.ok_or_else(|| factor.expected(&format!("a number from 1 to {MAX_FACTOR}")))
    })?;
    Ok(Delays::Backoff { first, factor, max })
}

fn wait(entry: &Entry<'_>) -> Result<Millis> {
    match entry.duration()? {
        0 => Err(entry.expected(r#"at least "1ms" (for no wait, use `action = "retry-now"`)"#)),
        wait => Ok(wait),
    }
}
