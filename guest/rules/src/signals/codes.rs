//! Finds error codes among words: AWS codes, errno names, SQLSTATEs, gRPC statuses and databases' numbers.

use super::words::Word;

/// Linux's numbers, since Lambda runs Linux, for the errors that languages print without a name.
const ERRNO_NAMES: &[(&str, &str)] = &[
    ("1", "EPERM"),
    ("2", "ENOENT"),
    ("4", "EINTR"),
    ("5", "EIO"),
    ("11", "EAGAIN"),
    ("12", "ENOMEM"),
    ("13", "EACCES"),
    ("16", "EBUSY"),
    ("17", "EEXIST"),
    ("22", "EINVAL"),
    ("24", "EMFILE"),
    ("28", "ENOSPC"),
    ("30", "EROFS"),
    ("32", "EPIPE"),
    ("36", "ENAMETOOLONG"),
    ("99", "EADDRNOTAVAIL"),
    ("100", "ENETDOWN"),
    ("101", "ENETUNREACH"),
    ("103", "ECONNABORTED"),
    ("104", "ECONNRESET"),
    ("110", "ETIMEDOUT"),
    ("111", "ECONNREFUSED"),
    ("113", "EHOSTUNREACH"),
];

/// Offers each code until one passes.
pub(super) fn any(words: &[Word<'_>], passes: &mut dyn FnMut(&str) -> bool) -> bool {
    words.iter().enumerate().any(|(at, word)| {
        let earlier = &words[..at];
        match word.text.as_bytes() {
            [b'0'..=b'9', ..] => number(word, earlier).is_some_and(&mut *passes),
            // Oracle's `ORA-00060` is two words.
            b"ORA" => word.rest.get(..6).is_some_and(|number| passes(&["ORA", number].concat())),
            // tokio-postgres prints `SqlState(E40001)`.
            [b'E', _, _, _, _, _] if label(word, earlier).is_some_and(|label| label.text == "SqlState") => {
                passes(&word.text[1..])
            }
            _ => (looks_like_a_name(word) || is_labelled(word, earlier)) && passes(word.text),
        }
    })
}

/// `SlowDown`, `ECONNRESET`, `P2034` or botocore's `(Throttling)`, but no ordinary word.
fn looks_like_a_name(word: &Word<'_>) -> bool {
    let [first, others @ ..] = word.text.as_bytes() else { return false };
    first.is_ascii_uppercase()
        && (others.iter().any(|byte| !byte.is_ascii_lowercase()) || word.before == b'(' && word.rest.starts_with(')'))
}

/// The word that could name this one, passing over Rust's `Some(`.
fn label<'w, 'a>(word: &Word<'_>, earlier: &'w [Word<'a>]) -> Option<&'w Word<'a>> {
    earlier.iter().rev().take(2).find(|label| label.text != "Some").filter(|_| !word.follows_gap)
}

/// After `code:`, `code =`, `StatusCode.` or `status:`; "the code is" labels nothing.
fn is_labelled(word: &Word<'_>, earlier: &[Word<'_>]) -> bool {
    label(word, earlier).is_some_and(|label| {
        matches!(label.rest.as_bytes(), [b':' | b'=' | b'.' | b'"' | b'\'', ..] | [b' ', b'=' | b':', ..])
            && label.ends_with_any(&["code", "status", "kind", "type"])
    })
}

/// A number is a code only where the text says so. Elsewhere it is an id, a port or a count.
fn number<'a>(word: &Word<'a>, earlier: &[Word<'_>]) -> Option<&'a str> {
    let label = label(word, earlier);
    let is_errno = label.is_some_and(|label| label.text == "Errno")
        || matches!(earlier, [.., os, error] if os.text == "os" && error.text == "error");
    if is_errno {
        return Some(ERRNO_NAMES.iter().find(|(number, _)| *number == word.text).map_or(word.text, |(_, name)| name));
    }
    let is_labelled = label.is_some_and(|label| label.ends_with_any(&["code", "state", "errno", "error"]));
    // MySQL's drivers print `(1213, 'Deadlock…` and `1213 (40001): Deadlock…`.
    let is_driver_number = match word.text.len() {
        4 => word.before == b'(' && word.rest.starts_with(", ") || word.rest.starts_with(" ("),
        5 => word.before == b'(' && word.rest.starts_with("):") || word.before == b'\'' && word.rest.starts_with("',"),
        _ => false,
    };
    (is_labelled || is_driver_number).then_some(word.text)
}
