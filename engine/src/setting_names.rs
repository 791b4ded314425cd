//! The one list of Backstop's settings, and how a name that is not on it is judged.

/// Every setting, of whichever program.
pub const SETTING_NAMES: &[&str] = &[
    "BACKSTOP_ALLOW_DISCARD",
    "BACKSTOP_AUTO_REDRIVE",
    "BACKSTOP_BREAKER_SAMPLES",
    "BACKSTOP_BREAKER_SHARE",
    "BACKSTOP_CONCURRENCY",
    "BACKSTOP_CONSUMER_VERSION",
    "BACKSTOP_FIFO_HOLD_OUT",
    "BACKSTOP_GUARD",
    "BACKSTOP_ERROR_HOOK",
    "BACKSTOP_HANDLER_TIMEOUT",
    "BACKSTOP_IDEMPOTENCY",
    "BACKSTOP_IDEMPOTENCY_WINDOW",
    "BACKSTOP_JITTER",
    "BACKSTOP_JOURNALS",
    "BACKSTOP_LOG",
    "BACKSTOP_LOG_BODIES",
    "BACKSTOP_MAX_AGE",
    "BACKSTOP_MAX_ATTEMPTS",
    "BACKSTOP_MAX_DELAY",
    "BACKSTOP_METRICS",
    "BACKSTOP_METRICS_NAMESPACE",
    "BACKSTOP_MIN_HOLD",
    "BACKSTOP_MODE",
    "BACKSTOP_NEXT_WRAPPER",
    "BACKSTOP_ORDER",
    "BACKSTOP_PARKS_PER_SUCCESS",
    "BACKSTOP_PARK_BUDGET",
    "BACKSTOP_PARK_REFILL",
    "BACKSTOP_PARTIAL_FAILURES",
    "BACKSTOP_PAUSE_AFTER",
    "BACKSTOP_POLICY",
    "BACKSTOP_POLICY_CACHE",
    "BACKSTOP_POLICY_FALLBACK",
    "BACKSTOP_POLICY_KEYS",
    "BACKSTOP_POLICY_OPTIONAL",
    "BACKSTOP_POLICY_REFRESH",
    "BACKSTOP_POLICY_SHADOW",
    "BACKSTOP_POLICY_TIMEOUT",
    "BACKSTOP_PROBE_INTERVAL",
    "BACKSTOP_QUICK_RETRIES",
    "BACKSTOP_REDACT",
    "BACKSTOP_REDRIVE_INTERVAL",
    "BACKSTOP_REDRIVE_QUEUE",
    "BACKSTOP_REDRIVE_RATE",
    "BACKSTOP_STATE_TABLE",
    "BACKSTOP_WASM_CARGO",
];

/// Variables that are no settings, and no mistakes either.
pub const OTHER_VARIABLE_NAMES: &[&str] = &[
    // Backstop gives these to a handler, which may run `backstop` itself.
    "BACKSTOP_ATTEMPT",
    "BACKSTOP_ATTRIBUTES",
    "BACKSTOP_BODY_IS_NULL",
    "BACKSTOP_GROUP",
    "BACKSTOP_KEY",
    "BACKSTOP_MESSAGE_ID",
    // The project's build and tests use these.
    "BACKSTOP_EVENTS_DIR",
    "BACKSTOP_FAULT_SEEDS",
    "BACKSTOP_MINISTACK",
    "BACKSTOP_PEERS",
    "BACKSTOP_TARGET",
];

const PRODUCT: &str = "BACKSTOP";
/// Longer than any slip of a setting's name.
const LONGEST_NAME: usize = 64;

/// What the name of a variable is to Backstop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    /// It is on one of the lists.
    Known,
    /// It is a slip for this setting.
    NearMiss(&'static str),
    /// It has Backstop's prefix, and resembles no setting.
    Unknown,
    /// It belongs to another program.
    Foreign,
}

impl Name {
    pub(crate) fn of(name: &str) -> Self {
        if SETTING_NAMES.contains(&name) || OTHER_VARIABLE_NAMES.contains(&name) {
            return Self::Known;
        }
        let given = letters_of(name);
        if !starts_like_the_product(&given) {
            return Self::Foreign;
        }
        match nearest_setting(&given) {
            Some(setting) => Self::NearMiss(setting),
            None if name.to_uppercase().starts_with("BACKSTOP_") => Self::Unknown,
            None => Self::Foreign,
        }
    }
}

/// The name without its letter case and its separators.
fn letters_of(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).take(LONGEST_NAME).map(|c| c.to_ascii_uppercase()).collect()
}

/// One slip is allowed here, so that `BACKSTP` counts and `BACKUP` and `BACKSTAGE` do not.
fn starts_like_the_product(letters: &str) -> bool {
    let mut starts = (PRODUCT.len() - 1..=PRODUCT.len() + 1).filter_map(|length| letters.get(..length));
    starts.any(|start| strsim::osa_distance(start, PRODUCT) <= 1)
}

fn nearest_setting(given: &str) -> Option<&'static str> {
    let near = SETTING_NAMES.iter().filter_map(|&setting| {
        let letters = letters_of(setting);
        // Two slips turn a short word, such as MODE, into an unrelated one.
        let slips_allowed = if letters.len() - PRODUCT.len() < 6 { 1 } else { 2 };
        let slips = strsim::osa_distance(given, &letters);
        (slips <= slips_allowed).then_some((slips, setting))
    });
    near.min().map(|(_, setting)| setting)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_names_the_setting_that_was_meant() {
        for (given, meant) in [
            ("BACKSTOP_POLICY_KEY", "BACKSTOP_POLICY_KEYS"),
            ("BACKSTOP_IDEMPOTENCE", "BACKSTOP_IDEMPOTENCY"),
            ("BACKSTOP_IDEMPOTENT", "BACKSTOP_IDEMPOTENCY"),
            ("BACKSTOP_POLCY", "BACKSTOP_POLICY"),
            ("BACKSTP_MODE", "BACKSTOP_MODE"),
            ("BAKCSTOP_ORDER", "BACKSTOP_ORDER"),
            ("backstop_mode", "BACKSTOP_MODE"),
            ("BackstopMaxAttempts", "BACKSTOP_MAX_ATTEMPTS"),
            ("BACK_STOP__LOG ", "BACKSTOP_LOG"),
            ("\u{FEFF}BACKSTOP_POLICY", "BACKSTOP_POLICY"),
        ] {
            assert_eq!(Name::of(given), Name::NearMiss(meant), "{given}");
        }
    }

    #[test]
    fn any_setting_with_a_letter_left_out_is_a_near_miss() {
        for setting in SETTING_NAMES {
            for place in 0..setting.len() {
                let slip = [&setting[..place], &setting[place + 1..]].concat();
                assert_eq!(Name::of(&slip), Name::NearMiss(setting), "{slip}");
            }
        }
    }

    #[test]
    fn other_names_stop_nothing() {
        for name in ["BACKSTOP_HOME", "BACKSTOP_PORT", "BACKSTOP_SERVICE_HOST", "backstop_colour", "BACKSTOP_"] {
            assert_eq!(Name::of(name), Name::Unknown, "{name}");
        }
        for name in ["BACKUP_POLICY", "BACKSTAGE_MODE", "BACKDROP_POLICY", "BACKSTOP", "MODE", "PATH", "", "é"] {
            assert_eq!(Name::of(name), Name::Foreign, "{name}");
        }
    }
}
