//! Makes other people's text safe for a queue or a log.

const GAP: &str = " … ";

/// Whether SQS allows this character in a body or a string attribute.
pub fn queue_allows(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

/// Cuts `text` to `max` bytes. The middle goes: some languages put the cause first, some last.
pub fn shorten(text: &mut String, max: usize) {
    if text.len() <= max {
        return;
    }
    let Some(room) = max.checked_sub(GAP.len()) else { return text.clear() };
    let head = text.floor_char_boundary(room - room / 3);
    let tail = text.ceil_char_boundary(text.len() - room / 3);
    text.replace_range(head..tail, GAP);
}

/// Shortens `text` and replaces control characters, other than tabs and line ends, with spaces.
pub(crate) fn tidy(text: &mut String, max: usize) {
    let unwanted = |c: char| !queue_allows(c) || ('\u{7F}'..='\u{9F}').contains(&c);
    shorten(text, max);
    if text.contains(unwanted) {
        *text = text.replace(unwanted, " ");
    }
}

/// Whether it could move a terminal's cursor or reorder its text.
pub fn acts_on_terminals(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// The cure for a word that is none of an enum's.
pub(crate) fn one_of<T: strum::VariantNames>(_given: &str) -> String {
    format!("use one of {}", T::VARIANTS.join(", "))
}
