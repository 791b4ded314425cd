//! Checks on the queue, its dead-letter queue and their alarms.

use std::time::Duration;

use backstop_dlq::queue_name;
use backstop_engine::{QueueInfo, format_duration};

use super::Diagnosis;
use super::Level::{Note, Problem, Warning};
use super::facts::{Alarm, Facts};

const LONGEST_RETENTION: Duration = Duration::from_hours(14 * 24);
/// Less than this does not outlast a holiday.
const SHORT_RETENTION: Duration = Duration::from_hours(7 * 24);
/// What AWS advises for a queue that Lambda reads.
const FEWEST_RECEIVES: u32 = 5;

pub(super) fn check(facts: &Facts, diagnosis: &mut Diagnosis) {
    let queue = &facts.queue;
    match &queue.dead_letters {
        None => diagnosis.add(
            Problem,
            "no-dlq",
            format!(
                "The queue has no dead-letter queue, so a message that keeps failing can never be parked, and \
                 retention ({}) may delete it.",
                format_duration(queue.retention)
            ),
            "Create a dead-letter queue with 14 days' retention, and name it in the queue's RedrivePolicy.",
        ),
        Some(target) if facts.dead_letters_missing => diagnosis.add(
            Problem,
            "no-dlq",
            format!("The dead-letter queue {} does not exist, so nothing can be parked.", queue_name(target)),
            "Create it again, or name another in the queue's RedrivePolicy.",
        ),
        Some(_) => {}
    }
    if let Some(receives @ ..FEWEST_RECEIVES) = queue.max_receives {
        diagnosis.add(
            if receives == 1 || queue.fifo { Problem } else { Warning },
            "low-max-receive-count",
            format!(
                "maxReceiveCount is {receives}. A throttle or a crash spends a receive too, so SQS can move healthy \
                 messages to the dead-letter queue untried."
            ),
            format!("Set maxReceiveCount to at least {FEWEST_RECEIVES}. A high count costs nothing: the policy decides when to park."),
        );
    }
    if let Some(dead_letters) = &facts.dead_letters {
        check_retention(queue, dead_letters, diagnosis);
        check_dead_letter_queue(facts, dead_letters, diagnosis);
    }
    if let Some(alarms) = &facts.alarms {
        check_alarms(queue, alarms, diagnosis);
    }
}

fn check_retention(queue: &QueueInfo, dead_letters: &QueueInfo, diagnosis: &mut Diagnosis) {
    let (kept, raise) =
        (format_duration(dead_letters.retention), "Set its MessageRetentionPeriod to 1209600 (14 days)");
    if dead_letters.retention < SHORT_RETENTION {
        let found = format!("The dead-letter queue's retention is only {kept}, after which a dead letter is deleted.");
        diagnosis.add(Warning, "short-dlq-retention", found, format!("{raise}."));
    }
    if dead_letters.retention <= queue.retention && queue.retention != Duration::MAX {
        let (level, effect) = match queue.fifo {
            true => (Warning, "A dead letter gets no more time than a live message."),
            false => (Problem, "A message that SQS moves keeps its age, so it can expire as it arrives."),
        };
        let source = format_duration(queue.retention);
        diagnosis.add(
            level,
            "dlq-retention-not-longer",
            format!("The dead-letter queue's retention ({kept}) is no longer than the queue's ({source}). {effect}"),
            match queue.retention < LONGEST_RETENTION {
                true => format!("{raise}."),
                false => "Keep 14 days on the dead-letter queue, and lower the queue's to a week or less.".into(),
            },
        );
    }
}

fn check_dead_letter_queue(facts: &Facts, dead_letters: &QueueInfo, diagnosis: &mut Diagnosis) {
    if !facts.sharers.is_empty() {
        diagnosis.add(
            Warning,
            "shared-dlq",
            format!(
                "The dead-letter queue is shared with {}. A purge or a bulk move then takes the wrong messages, and \
                 one with no context cannot be traced to its source.",
                facts.sharers.join(", ")
            ),
            "Give each queue a dead-letter queue of its own.",
        );
    }
    if let (Some(onward), Some(max_receives)) = (&dead_letters.dead_letters, dead_letters.max_receives) {
        diagnosis.add(
            Warning,
            "dlq-has-redrive-policy",
            format!(
                "The dead-letter queue has a redrive policy of its own, so {} looks at a message move it on to {}.",
                max_receives,
                queue_name(onward)
            ),
            "Remove the dead-letter queue's RedrivePolicy.",
        );
    }
    let (taken, sent) = (dead_letters.limits.message_bytes, facts.queue.limits.message_bytes);
    if taken < sent {
        diagnosis.add(
            Problem,
            "small-dlq-messages",
            format!(
                "The dead-letter queue takes {taken} bytes and the queue {sent}, so a large message cannot be parked."
            ),
            "Set the dead-letter queue's MaximumMessageSize to 1048576.",
        );
    }
}

fn check_alarms(queue: &QueueInfo, alarms: &[Alarm], diagnosis: &mut Diagnosis) {
    let age = ("no-age-alarm", &queue.id, "ApproximateAgeOfOldestMessage", "a stuck queue can run into its retention");
    let depth = queue.dead_letters.as_ref().map(|target| {
        ("no-depth-alarm", target, "ApproximateNumberOfMessagesVisible", "dead letters can expire unseen")
    });
    for (check, watched, metric, effect) in depth.into_iter().chain([age]) {
        let name = queue_name(watched);
        let matching: Vec<_> = alarms.iter().filter(|alarm| alarm.queue == name && alarm.metric == metric).collect();
        match matching[..] {
            [] => diagnosis.add(
                Warning,
                check,
                format!("No CloudWatch alarm watches {metric} of {name}, so {effect}."),
                format!("Add an alarm on that metric, in the namespace AWS/SQS with QueueName={name}."),
            ),
            [first, ..] if matching.iter().all(|alarm| !alarm.notifies) => diagnosis.add(
                Note,
                "silent-alarm",
                format!("The alarm {} has no action.", first.name),
                "Give it one, such as an SNS topic, unless something else follows its state.",
            ),
            _ => {}
        }
    }
}
