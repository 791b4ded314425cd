//! Hides what an error quotes.

use super::common_words::is_one_of;

/// After one of these, a quoted name is part of the code or of a schema.
const BEFORE_NAMES: &str = "argument arguments attribute column constraint field function method module name named \
    parameter property reading relation setting table type variable";
/// After one of these, the name came from the message, as in "unknown field `x`".
const BEFORE_DATA: &str = "additional extra unexpected unknown unrecognized";

/// Puts `…` for what is in quotes or braces, and for a row's values as PostgreSQL reports them.
/// A quoted name stays if the text says that it is one and `is_name` agrees.
pub(super) fn hide_quoted(text: &str, is_name: impl Fn(&str) -> bool) -> String {
    let (mut shown, mut start) = (String::new(), 0);
    while let Some(opening) = next_opening(text, start) {
        let closing = closing_of(text, opening);
        let end = closing.map_or(text.len(), |closing| closing + 1);
        let inside = &text[opening + 1..closing.unwrap_or(end)];
        let is_kept = introduces_name(&text[..opening], &text[end..]) && is_name(inside);
        shown.extend([&text[start..=opening], if is_kept { inside } else { "…" }, &text[closing.unwrap_or(end)..end]]);
        start = end;
    }
    shown + &text[start..]
}

fn next_opening(text: &str, start: usize) -> Option<usize> {
    let mut signs = text[start..].match_indices(['"', '`', '\'', '{', '(']).map(|(place, sign)| (start + place, sign));
    let opens = |(place, sign): &(usize, &str)| {
        let before = &text[..*place];
        match *sign {
            // Python writes bytes as b'…'.
            "'" => !before.ends_with(char::is_alphanumeric) || before == "b" || before.ends_with(" b"),
            "(" => before.ends_with(")=") || before.ends_with("row contains "),
            _ => true,
        }
    };
    signs.find(opens).map(|(place, _)| place)
}

/// None if it never closes, as when the text was cut short.
fn closing_of(text: &str, opening: usize) -> Option<usize> {
    let inside = &text[opening + 1..];
    let length = match char::from(text.as_bytes()[opening]) {
        '{' => closing_bracket(inside, '{', '}'),
        '(' => closing_bracket(inside, '(', ')'),
        quote => closing_quote(inside, quote),
    };
    Some(opening + 1 + length?)
}

fn closing_bracket(inside: &str, opening: char, closing: char) -> Option<usize> {
    let mut depth = 1;
    let mut brackets = inside.match_indices([opening, closing]);
    let closes = |(_, bracket): &(usize, &str)| {
        depth += if bracket.starts_with(opening) { 1 } else { -1 };
        depth == 0
    };
    brackets.find(closes).map(|(place, _)| place)
}

/// Quoted JSON has quotes of its own, and pairing those up would show every other part of it. So
/// unless the next quote plainly ends the quotation, the last one does.
fn closing_quote(inside: &str, quote: char) -> Option<usize> {
    let is_apostrophe = |place: usize| {
        quote == '\''
            && inside[..place].ends_with(char::is_alphanumeric)
            && inside[place + 1..].starts_with(char::is_alphanumeric)
    };
    let is_quote = |place: &usize| !inside[..*place].ends_with('\\') && !is_apostrophe(*place);
    let ends_quotation = |place: &usize| {
        let after = inside[place + 1..].trim_start_matches(['.', ',', ':', ';', '!', '?', ')', ']', '>']);
        after.is_empty() || after.starts_with(char::is_whitespace)
    };
    let mut quotes = inside.match_indices(quote).map(|(place, _)| place).filter(is_quote);
    quotes.next().filter(ends_quotation).or_else(|| quotes.next_back().filter(ends_quotation))
}

fn introduces_name(before: &str, after: &str) -> bool {
    const LOOK_BACK: usize = 40;
    // The whole text of Python's KeyError is the key.
    if before.is_empty() && after.is_empty() {
        return true;
    }
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LOOK_BACK))..];
    let mut words = near.rsplit(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_announced = words.next().is_some_and(|word| is_one_of(word, BEFORE_NAMES));
    after.starts_with(" object ") || (is_announced && !words.take(2).any(|word| is_one_of(word, BEFORE_DATA)))
}
