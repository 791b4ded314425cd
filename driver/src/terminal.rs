//! Makes other people's text safe for a terminal.

use std::borrow::Cow;

use backstop_engine::text::acts_on_terminals;

/// Spells out whatever could move a terminal's cursor or reorder its text.
///
/// ```
/// assert_eq!(backstop_driver::terminal::printable("a\x1b[2J\n"), r"a\u{1b}[2J\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminals) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if acts_on_terminals(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}
