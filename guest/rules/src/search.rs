//! Searches the short texts that most errors are.

/// `str::contains` prepares its search for longer than a plain scan of a short text takes.
pub(crate) fn contains(text: &str, needle: &str) -> bool {
    const SHORT: usize = 160;
    match needle.as_bytes() {
        wanted @ [first, ..] if text.len() <= SHORT => {
            text.as_bytes().windows(wanted.len()).any(|window| window[0] == *first && window == wanted)
        }
        _ => text.contains(needle),
    }
}
