//! What runs, and the files or objects that hold their journals, are called. These names are stored.

use backstop_engine::Timestamp;

use crate::digest::digest;

const EXTENSION: &str = ".jsonl";

/// Such as `20270102-050412-187c4e`, which sorts by time.
pub(crate) fn new_run_id(now: Timestamp) -> String {
    let digits: String = now.to_string().chars().filter(char::is_ascii_digit).collect();
    format!("{}-{}-{}{:03x}", &digits[..8], &digits[8..14], &digits[14..], fastrand::u16(..0x1000))
}

pub(super) fn is_run_id(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 6, 6]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// A local journal has no other part.
pub(super) fn first_part(run: &str) -> String {
    format!("{run}{EXTENSION}")
}

/// `RUN.jsonl`, `RUN.jsonl.000002` and so on, which sort in order.
pub(super) fn part(run: &str, number: u32) -> String {
    if number == 1 { first_part(run) } else { format!("{run}{EXTENSION}.{number:06}") }
}

/// The run whose first part has this name.
pub(super) fn run_begun_by(name: &str) -> Option<&str> {
    name.strip_suffix(EXTENSION).filter(|run| is_run_id(run))
}

/// The run and the number of the part that has this name.
pub(super) fn parse_part(name: &str) -> Option<(&str, u32)> {
    let later_part = || {
        let (first, number) = name.rsplit_once('.')?;
        Some((run_begun_by(first)?, number.parse().ok()?))
    };
    run_begun_by(name).map(|run| (run, 1)).or_else(later_part)
}

/// Stands for a queue's address, which may hold any character.
pub(crate) fn of_queue(address: &str) -> String {
    hex::encode(digest([address.as_bytes()]))
}
