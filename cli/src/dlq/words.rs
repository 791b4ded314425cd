//! How dead letters, and what happens to them, are put into words.

use backstop_dlq::{Coverage, Fate, Gap, Outcome, Why, queue_name};
use backstop_engine::text::printable;
use backstop_engine::{Reason, Timestamp};

use crate::output::count;

/// `2027-01-02 05:04:12`, in UTC.
pub(super) fn time(at: Timestamp) -> String {
    at.to_string()[..19].replace('T', " ")
}

/// `text`, made printable, in at most `width` characters.
pub(super) fn clipped(text: &str, width: usize) -> String {
    let text = printable(text);
    match text.char_indices().nth(width) {
        Some(_) => text.chars().take(width - 1).chain(['…']).collect(),
        None => text.into_owned(),
    }
}

/// What stands in for the error of a dead letter that has none.
pub(super) fn or_no_error(error: &str, reason: Option<Reason>) -> String {
    match reason {
        _ if !error.is_empty() => error.into(),
        Some(Reason::Follows) => "(not run: it follows a parked message of its group)".into(),
        Some(reason) => format!("(no error on record; parked for {reason})"),
        None => "(not parked by Backstop: no error on record)".into(),
    }
}

/// What a scan missed, in lines, if it missed anything.
pub(crate) fn gaps(coverage: &Coverage) -> Option<String> {
    let unseen = count(coverage.unseen, "message");
    let gap = coverage.gap.map(|gap| match gap {
        Gap::FifoGroups => format!(
            "Not seen: about {unseen}. A FIFO queue shows only the first ten of a group, until those are replayed or deleted."
        ),
        Gap::InFlightLimit => format!(
            "Not seen: about {unseen}. SQS would hide no more at once (its in-flight limit). Replay or delete some, and look again."
        ),
        Gap::Hidden => format!(
            "Not seen: about {unseen}. Another reader has them hidden, or the queue's count lags. Look again in two minutes."
        ),
        Gap::StillArriving => "More dead letters are arriving, and the newest were not seen.".into(),
        Gap::Interrupted => format!("Interrupted, with about {unseen} not seen."),
    });
    let hidden = (coverage.left_hidden > 0).then(|| {
        format!(
            "Left hidden for up to two minutes: {}. To show them at once takes sqs:ChangeMessageVisibility.",
            count(coverage.left_hidden, "message")
        )
    });
    gap.into_iter().chain(hidden).reduce(|gap, hidden| format!("{gap}\n{hidden}"))
}

/// Why messages stay, with the cure where there is one.
pub(super) fn why(why: Why, detail: &str) -> String {
    let (reason, cure) = match why {
        Why::NotChosen => ("the filter does not match", ""),
        Why::Policy => ("the policy leaves it", ""),
        Why::Limit => ("beyond --limit", ""),
        Why::ArrivedLater => ("arrived after the run began", ""),
        Why::AwaitsClear => ("already replayed and kept by an earlier run", "see `backstop dlq clear`"),
        Why::Behind => ("behind a message of its FIFO group that stays", "replay or delete that one first"),
        Why::RedriveLimit => ("redriven too often", "see --max-redrives"),
        Why::PastWindow => ("older than the idempotency window", "--past-window accepts the risk of a duplicate"),
        Why::UnknownOrigin => ("its origin is unknown", "name a queue with --to"),
        Why::UnprovenSource => ("its source is not believed", "name a queue with --to"),
        Why::CameBack => ("replayed by this run, and failed again", ""),
        Why::KeyParked => ("its group waits for a message that was not found", "see `backstop release`"),
        Why::DiscardRefused => ("the policy would discard it", "--export FILE allows that"),
        Why::PolicyFault => ("the policy gave no answer", ""),
        Why::Refused => ("the queue would not take it", ""),
    };
    let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
    format!("{reason}{detail}{}{cure}", if cure.is_empty() { "" } else { "; " })
}

/// One message's fate, on one line.
pub(super) fn fate(fate: &Fate) -> String {
    let detail = if fate.detail.is_empty() { String::new() } else { format!(" ({})", fate.detail) };
    let what = match &fate.outcome {
        Outcome::Replayed { to, repaired, .. } => {
            format!("{}  to {}{detail}", if *repaired { "repair" } else { "replay" }, queue_name(to))
        }
        Outcome::Deleted => format!("delete{detail}"),
        Outcome::Stayed { why: reason } => format!("stay    {}", why(*reason, &fate.detail)),
    };
    printable(&format!("{}  {}  {what}", time(fate.at), fate.id)).into_owned()
}
