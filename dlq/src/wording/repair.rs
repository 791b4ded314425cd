//! The difference that a repair makes to a body.

use backstop_driver::terminal::printable;

use super::{clipped, exact};
use crate::Repair;

/// Characters shown on each side of what differs.
const SURROUNDINGS: usize = 40;
const LONGEST_LINE: usize = 2000;

/// The old body after `-` and the new one after `+`, without most of the start and end that they share.
pub fn repair(Repair { before, after, .. }: &Repair) -> String {
    let before = exact(before);
    let same_start = bytes_to_leave_out(before.chars().zip(after.chars()));
    let (before, after) = (&before[same_start..], &after[same_start..]);
    let same_end = bytes_to_leave_out(before.chars().rev().zip(after.chars().rev()));
    let ellipsis = |left_out: usize| if left_out > 0 { "…" } else { "" };
    let line = |body: &str| {
        let part = printable(&body[..body.len() - same_end]);
        clipped(&format!("{}{part}{}", ellipsis(same_start), ellipsis(same_end)), LONGEST_LINE)
    };
    format!("  - {}\n  + {}", line(before), line(after))
}

/// The length of the characters that match at the start of `pairs`, but for the last few.
fn bytes_to_leave_out(pairs: impl Iterator<Item = (char, char)> + Clone) -> usize {
    let same = pairs.take_while(|(old, new)| old == new);
    let left_out = same.clone().count().saturating_sub(SURROUNDINGS);
    same.take(left_out).map(|(c, _)| c.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(before: &str, after: &str) -> String {
        repair(&Repair { id: String::new(), before: before.into(), after: after.into() })
    }

    #[test]
    fn a_small_change_in_a_long_body_is_shown_with_its_surroundings() {
        let (long, near) = ("é".repeat(5000), "é".repeat(SURROUNDINGS));
        let text = shown(&format!("{long}1\n{long}"), &format!("{long}22{long}"));
        assert_eq!(text, format!("  - …{near}1\\n{near}…\n  + …{near}22{near}…"));
        assert_eq!(shown("aa", "aaa"), "  - aa\n  + aaa");
    }
}
