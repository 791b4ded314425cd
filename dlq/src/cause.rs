//! What dead letters have in common when they failed in the same way.

use backstop_engine::text::{mask, shorten};
use backstop_engine::{Class, Reason};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::Letter;

const LONGEST_ERROR: usize = 200;

/// A class, a rule and an error, with whatever differs from message to message masked.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Cause {
    /// The class of the failure.
    pub class: Class,
    /// The rule that decided.
    pub rule: String,
    /// Why Backstop parked it. None if the queue moved it by itself.
    pub reason: Option<Reason>,
    /// Such as `KeyError: no price for #`.
    pub error: String,
}

impl Cause {
    /// The cause of one dead letter.
    pub fn of(letter: &Letter) -> Self {
        let mut error = String::new();
        if let Some(failure) = letter.error() {
            error.push_str(&failure.error_type);
            // These are numbers too, but a 404 is not a 503.
            for code in failure.code.clone().into_iter().chain(failure.status.map(|status| status.to_string())) {
                error.extend([" (", &code, ")"]);
            }
            if !error.is_empty() && !failure.message.is_empty() {
                error.push_str(": ");
            }
            match quotes_names(&failure.message) {
                true => push_without_ids(&mut error, &failure.message),
                false => push_without_ids(&mut error, &mask(&failure.message, letter.body())),
            }
            shorten(&mut error, LONGEST_ERROR);
        }
        let mut rule = letter.rule().to_owned();
        shorten(&mut rule, LONGEST_ERROR);
        Self { class: letter.class(), rule, reason: letter.reason(), error }
    }

    /// Eight hexadecimal digits by which a [`Filter`](crate::Filter) can choose it.
    pub fn id(&self) -> String {
        let parts = [self.class.as_str(), &self.rule, self.reason.map_or("", Reason::as_str), &self.error];
        hex::encode(&Sha256::digest(parts.join("\0"))[..4])
    }
}

/// Whether all that it quotes is a name or two, as in `KeyError: 'price'`. Those tell one bug from
/// another, while other quoted text is data.
fn quotes_names(text: &str) -> bool {
    let is_name =
        |quoted: &str| !quoted.is_empty() && quoted.chars().all(|c| c.is_ascii_alphabetic() || "_.".contains(c));
    let pieces = || text.split(['\'', '"', '`']);
    matches!(pieces().count(), 3 | 5) && pieces().skip(1).step_by(2).all(is_name)
}

/// Puts `#` for each word that holds a digit or an `@`: a number, an id, a time or an address.
fn push_without_ids(masked: &mut String, text: &str) {
    let in_word = |c: char| c.is_alphanumeric() || "-_.@+".contains(c);
    for piece in text.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c| !in_word(c) || c == '.');
        match word.contains(|c: char| c.is_numeric() || c == '@') {
            true => masked.extend(["#", &piece[word.len()..]]),
            false => masked.push_str(piece),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{push_without_ids, quotes_names};

    #[test]
    fn quoted_names_tell_causes_apart_and_quoted_data_does_not() {
        assert!(quotes_names("'price'") && quotes_names("'NoneType' object has no attribute 'unit_price'"));
        assert!(!quotes_names("no customer \"Ada Smith\"") && !quotes_names(r#"{"a":"b","c":"d"}"#));
    }

    #[test]
    fn numbers_ids_and_addresses_are_masked_and_words_are_not() {
        let mut masked = String::new();
        let text = "order o-17 of a.b@example.com (3f2a9c1e-aaaa-4bbb-8ccc-dddddddddddd) is -1.5 € short at 10:42.";
        push_without_ids(&mut masked, text);
        assert_eq!(masked, "order # of # (#) is # € short at #:#.");
    }
}
