//! Finds HTTP statuses among words. Three digits alone are more often an id, a port or a duration.

use super::words::Word;

/// What a status follows.
const LABELS: &[&str] = &["status", "code", "http", "response", "responded", "returned", "answered", "replied"];
/// What it follows unless a noun comes next, as in "got 500 items".
const WEAK_LABELS: &[&str] = &["got", "received", "with", "error", "failed", "exception", "a", "but"];
/// The first words of reason phrases, and others that only follow a status.
const REASONS: &[&str] = &[
    "bad",
    "unauthorized",
    "payment",
    "forbidden",
    "method",
    "conflict",
    "gone",
    "precondition",
    "payload",
    "unsupported",
    "unprocessable",
    "locked",
    "too",
    "internal",
    "service",
    "gateway",
    "client",
    "server",
    "slow",
    "rate",
    "status",
    "response",
    "error",
];
/// Reason phrases whose first word says too little.
const REASON_PAIRS: &[[&str; 2]] = &[["not", "found"], ["request", "timeout"], ["request", "entity"]];
const UNITS: &[&str] = &[
    "ms",
    "millis",
    "milliseconds",
    "s",
    "sec",
    "seconds",
    "minutes",
    "bytes",
    "kb",
    "mb",
    "items",
    "records",
    "rows",
    "results",
    "characters",
    "chars",
    "entries",
    "elements",
    "lines",
    "messages",
    "orders",
    "of",
];

/// Every status from 400 to 599 that the words report.
pub(super) fn all(words: &[Word<'_>]) -> impl Iterator<Item = u16> {
    words.iter().enumerate().filter_map(|(at, word)| {
        let [b'4' | b'5', b'0'..=b'9', b'0'..=b'9'] = word.text.as_bytes() else { return None };
        is_status(&words[..at], word, &words[at + 1..]).then(|| word.text.parse().ok())?
    })
}

fn is_status(earlier: &[Word<'_>], word: &Word<'_>, later: &[Word<'_>]) -> bool {
    let is_part_of_more = matches!(word.before, b'-' | b'.' | b'#' | b'/' | b'$')
        || matches!(word.rest.as_bytes(), [b'.' | b'-' | b',' | b'/', b'0'..=b'9', ..] | [b'%', ..]);
    let next = later.first().filter(|next| !next.follows_gap);
    if is_part_of_more || next.is_some_and(|next| word.rest.starts_with(' ') && next.is_any(UNITS)) {
        return false;
    }
    let starts_text = word.follows_gap && matches!(word.before, b'\n' | b'[');
    let has_reason = next.is_some_and(|next| next.is_any(REASONS))
        // "order 404 not found" is not a status, but "404 Not Found" is.
        || matches!(later, [first, second, ..] if first.text.starts_with(char::is_uppercase)
            && REASON_PAIRS.iter().any(|[a, b]| first.is_any(&[a]) && second.is_any(&[b])));
    // botocore prints `An error occurred (503)`; PostgreSQL's `Key (id)=(503)` is data.
    let is_bracketed = matches!((word.before, word.rest.as_bytes()), (b'(', [b')', ..]) | (b'[', [b']', ..]))
        && earlier.last().is_some_and(|last| last.is_any(&["occurred", "failed"]) || last.ends_with_any(&["error"]));
    starts_text || has_reason || is_bracketed || !word.follows_gap && is_labelled(earlier, word, next)
}

fn is_labelled(earlier: &[Word<'_>], word: &Word<'_>, next: Option<&Word<'_>>) -> bool {
    // Passes over the version in `HTTP/1.1 503` and Rust's `Some(503)`.
    let is_filler = |word: &&Word<'_>| word.text.len() == 1 && word.is_number() || word.is_any(&["Some", "was", "is"]);
    let Some(label) = earlier.iter().rev().take(3).find(|word| !is_filler(word)) else { return false };
    let noun_follows = word.rest.starts_with(' ')
        && next.is_some_and(|next| next.text.starts_with(char::is_lowercase) && !next.is_any(&["from", "for", "on"]));
    // "must be 1 to 10, got 500" gives a value.
    let states_a_rule = || earlier.iter().any(|word| word.is_any(&["must", "expected", "should", "maximum", "max"]));
    label.ends_with_any(LABELS) && !label.ends_with_any(&["zip_code", "zipcode", "postcode"])
        || (label.is_any(WEAK_LABELS) || label.ends_with_any(&["error", "exception"]))
            && !noun_follows
            && (!states_a_rule() || earlier.iter().any(|word| word.text == "200"))
}
