//! What the operator calls secret, beyond the credentials that Backstop knows.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use wildmatch::WildMatch;

/// They belong to the process, as its log does, so that no caller can forget to pass them.
static PATTERNS: RwLock<Patterns> = RwLock::new(Patterns { names: Vec::new(), words: Vec::new() });

pub(super) struct Patterns {
    /// Names whose values are secret.
    names: Vec<WildMatch>,
    /// Words that are secret themselves.
    words: Vec<WildMatch>,
}

/// Adds to what this process strikes from logs and contexts. `list` is as `BACKSTOP_REDACT` spells
/// it, and an error is the cure.
///
/// ```
/// use backstop_engine::redact::{add_patterns, strike_credentials};
///
/// add_patterns("acme_*, pin=").unwrap();
/// assert_eq!(strike_credentials("acme_x7 refused PIN: 1234"), "*** refused PIN: ***");
/// ```
pub fn add_patterns(list: &str) -> Result<(), String> {
    let (mut names, mut words) = (Vec::new(), Vec::new());
    for entry in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty()) {
        let (pattern, kind) = match entry.strip_suffix('=') {
            Some(name) => (name, &mut names),
            None => (entry, &mut words),
        };
        let fits_a_word = pattern.chars().all(|c| is_word_character(c) || "*?".contains(c));
        if pattern.is_empty() || !fits_a_word || pattern.ends_with(".*") {
            return Err(format!(
                "{entry} is not a pattern. List words such as acme_* and names such as pin=, of letters, digits and \
                 - _ . with * and ? as wildcards. They are not regular expressions, so write .?* for a dot and the rest"
            ));
        }
        kind.push(WildMatch::new_case_insensitive(pattern));
    }
    let mut patterns = PATTERNS.write().unwrap_or_else(PoisonError::into_inner);
    patterns.names.append(&mut names);
    patterns.words.append(&mut words);
    Ok(())
}

pub(super) fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
}

impl Patterns {
    pub(super) fn in_force() -> RwLockReadGuard<'static, Self> {
        PATTERNS.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|pattern| pattern.matches(name))
    }

    pub(super) fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|pattern| pattern.matches(word))
    }
}
