//! Finds how long a dependency asked callers to wait: `Retry-After: 30`, `try again in 1m30s`.

use backstop_policy::{Millis, hours};

use super::words::{Word, split_name};

/// Text is less trusted than a header: a date or an id read as a wait must not stall a message.
const LONGEST: Millis = hours(1);
const LEAD_INS: &[[&str; 2]] =
    &[["retry", "after"], ["retry", "in"], ["retry", "delay"], ["again", "in"], ["again", "after"]];

/// A quick check that spares most errors from being split into words.
pub(super) fn may_be_in(text: &str) -> bool {
    let bytes = text.as_bytes();
    (bytes.contains(&b'y') || bytes.contains(&b'Y')) && bytes.windows(2).any(|pair| pair.eq_ignore_ascii_case(b"ry"))
}

pub(super) fn find(words: &[Word<'_>]) -> Option<Millis> {
    let mut lead_in = Vec::new();
    words.iter().enumerate().find_map(|(at, word)| {
        if word.follows_gap || !word.text.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        lead_in.clear();
        words[at.saturating_sub(3)..at].iter().for_each(|word| split_name(word.text, &mut lead_in));
        // A unit may end the name, as in `retry_after_ms`.
        let named_unit = lead_in.last().and_then(|word| unit(word));
        let [.., first, second] = lead_in[..lead_in.len() - usize::from(named_unit.is_some())] else { return None };
        let asks = LEAD_INS.iter().any(|[a, b]| first.eq_ignore_ascii_case(a) && second.eq_ignore_ascii_case(b));
        let tail = &word.rest[..word.rest.floor_char_boundary(24)];
        asks.then(|| span(&[word.text, tail].concat(), named_unit.unwrap_or(1000.0)))?
    })
}

/// Reads `30`, `1.5 seconds` or `6m0s` from the start of `text`.
fn span(mut text: &str, bare_unit: f64) -> Option<Millis> {
    let mut total = 0.0;
    while text.starts_with(|c: char| c.is_ascii_digit()) {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        if matches!(rest.as_bytes(), [b'-' | b':' | b'/', b'0'..=b'9', ..]) {
            return None;
        }
        let rest = rest.trim_start_matches(' ');
        let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        if ["attempts", "retries", "tries", "times"].contains(&name) {
            return None;
        }
        total += number.trim_end_matches('.').parse::<f64>().ok()? * unit(name).unwrap_or(bare_unit);
        text = rest;
    }
    Some((total as Millis).min(LONGEST))
}

/// The milliseconds in a unit.
fn unit(name: &str) -> Option<f64> {
    const UNITS: [(f64, &[&str]); 4] = [
        (1.0, &["ms", "millis", "millisecond", "milliseconds"]),
        (1e3, &["s", "sec", "secs", "second", "seconds"]),
        (6e4, &["m", "min", "mins", "minute", "minutes"]),
        (3.6e6, &["h", "hour", "hours"]),
    ];
    UNITS.iter().find(|(_, names)| names.iter().any(|known| known.eq_ignore_ascii_case(name))).map(|(size, _)| *size)
}
