//! The ordinary words of error texts.

const COMMON_WORDS: &str = include_str!("common_words.txt");

/// Whether errors use `word` so often that it gives nothing away, though a message may hold it too.
pub(super) fn is_common(word: &str) -> bool {
    is_one_of(word, COMMON_WORDS)
}

/// Whether `word` is in a list that is separated by spaces, in either case.
pub(super) fn is_one_of(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}
