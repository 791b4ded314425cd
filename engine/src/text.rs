//! Makes other people's text safe for a queue, a log or a terminal.

use std::borrow::Cow;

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

/// Spells out whatever could move a terminal's cursor or reorder its text.
///
/// ```
/// assert_eq!(backstop_engine::text::printable("a\x1b[2J\n"), r"a\u{1b}[2J\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if acts(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Error text for a log. Errors often quote their input, so this hides what is in quotes or braces,
/// a key's value as PostgreSQL reports it, and any long run of the body.
///
/// ```
/// let masked = backstop_engine::text::mask(r#"can't read "4111 1111" as a number"#, "{}");
/// assert_eq!(masked, r#"can't read "…" as a number"#);
/// ```
pub fn mask(text: &str, body: &str) -> String {
    const LONGEST: usize = 600;
    const TELLING_BODY: usize = 8;

    // The text may have been cut short within the body, so the start of the body is enough.
    let opening = &body[..body.floor_char_boundary(64)];
    let text = match text.find(opening).filter(|_| opening.len() >= TELLING_BODY) {
        Some(start) => format!(
            "{}<body>{}",
            &text[..start],
            text[start..].strip_prefix(body).unwrap_or("").replace(body, "<body>")
        ),
        None => text.to_owned(),
    };
    let text = mask_outermost(mask_outermost(text, '{', '}'), '"', '"');
    let mut masked = String::new();
    let mut closer = None;
    let mut previous = ' ';
    for c in text.chars() {
        match closer {
            Some(closing) if c == closing && previous != '\\' => {
                masked.extend(['…', c]);
                closer = None;
            }
            Some(_) => {}
            None => {
                closer = match c {
                    '`' => Some(c),
                    '\'' if !previous.is_alphanumeric() || masked.ends_with(" b") => Some(c),
                    '(' if previous == '=' || masked.ends_with("row contains ") => Some(')'),
                    _ => None,
                };
                masked.push(c);
            }
        }
        previous = c;
    }
    masked.extend(closer.map(|_| '…'));
    shorten(&mut masked, LONGEST);
    masked
}

/// Quoted JSON has quotes of its own, so pairing them up would show every other part.
fn mask_outermost(text: String, opening: char, closing: char) -> String {
    let Some((before, rest)) = text.split_once(opening) else { return text };
    let (opened, closed) = (text.matches(opening).count(), text.matches(closing).count());
    let is_closed = if opening == closing { opened % 2 == 0 } else { closed >= opened };
    match rest.rsplit_once(closing).filter(|_| is_closed) {
        Some((_, after)) => format!("{before}{opening}…{closing}{after}"),
        None => format!("{before}{opening}…"),
    }
}
