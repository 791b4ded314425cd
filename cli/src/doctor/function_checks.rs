//! Checks on each mapping and its function.

use backstop_engine::{QueueInfo, format_duration};

use super::Level::{Note, Problem, Warning};
use super::facts::{Consumer, Facts};
use super::{Diagnosis, install_checks};

/// AWS's advice, which leaves Lambda time to try a throttled batch again.
const TIMEOUTS_IN_VISIBILITY: u32 = 6;

pub(super) fn check(facts: &Facts, diagnosis: &mut Diagnosis) {
    let Some(consumers) = &facts.consumers else { return };
    if consumers.is_empty() {
        let cure = "None, if another consumer reads it, such as `backstop run`.";
        diagnosis.add(Note, "no-mapping", "No Lambda function of this account is mapped to the queue.", cure);
    }
    for consumer in consumers {
        check_mapping(consumer, diagnosis);
        check_visibility(&facts.queue, consumer, diagnosis);
        check_concurrency(consumer, diagnosis);
        if let Some(function) = &consumer.function {
            install_checks::check(consumer.name(), function, diagnosis);
        }
    }
}

fn check_mapping(consumer: &Consumer, diagnosis: &mut Diagnosis) {
    let (name, mapping) = (consumer.name(), &consumer.mapping);
    if !mapping.partial_failures {
        diagnosis.add(
            Problem,
            "report-batch-item-failures-off",
            format!(
                "The mapping to {name} lacks ReportBatchItemFailures, so Lambda deletes the messages that a reply \
                 lists as failed. Backstop avoids that only by failing whole invocations."
            ),
            format!(
                "aws lambda update-event-source-mapping --uuid {} --function-response-types ReportBatchItemFailures",
                mapping.uuid
            ),
        );
    }
    if mapping.is_paused() {
        let found = format!("The mapping to {name} is paused, and retention goes on running.");
        diagnosis.add(
            Warning,
            "mapping-paused",
            found,
            "`backstop status` says who paused it; `backstop resume` ends that.",
        );
    }
    if consumer.filters_events {
        let found = format!("The mapping to {name} has an event filter. Lambda deletes what does not match it.");
        diagnosis.add(Note, "event-filter", found, "Make sure that nothing else needs those messages.");
    }
}

fn check_visibility(queue: &QueueInfo, consumer: &Consumer, diagnosis: &mut Diagnosis) {
    let Some(timeout) = consumer.timeout else { return };
    let advised = timeout * TIMEOUTS_IN_VISIBILITY + consumer.batch_window;
    let (level, effect) = match queue.visibility {
        short if short < timeout + consumer.batch_window => {
            (Problem, "A message can come back while it is being handled")
        }
        short if short < advised => (Warning, "A throttled batch can come back before Lambda has run it"),
        _ => return,
    };
    diagnosis.add(
        level,
        "short-visibility",
        format!(
            "The visibility timeout is {}, and {} has a timeout of {} and a batch window of {}. {effect}, which \
             spends a receive.",
            format_duration(queue.visibility),
            consumer.name(),
            format_duration(timeout),
            format_duration(consumer.batch_window)
        ),
        format!("Set VisibilityTimeout to at least {}: six timeouts and the window.", advised.as_secs()),
    );
}

fn check_concurrency(consumer: &Consumer, diagnosis: &mut Diagnosis) {
    let Some(reserved) = consumer.reserved else { return };
    let cap = match consumer.cap {
        Some(cap) if cap <= reserved => return,
        Some(cap) => format!("its mapping has a maximum concurrency of {cap}"),
        None => "its mapping has no maximum concurrency".into(),
    };
    diagnosis.add(
        Problem,
        "uncapped-mapping",
        format!(
            "{} has a reserved concurrency of {reserved}, and {cap}. Lambda polls more than it may run, and each \
             throttle spends a receive, until messages are dead-lettered untried.",
            consumer.name()
        ),
        match reserved {
            0 => "Remove the reservation. To stop a consumer, use `backstop pause`.".into(),
            1 => {
                "Reserve 2, the least that a mapping allows, and set its ScalingConfig.MaximumConcurrency to 2.".into()
            }
            _ => format!("Set the mapping's ScalingConfig.MaximumConcurrency to {reserved} or less."),
        },
    );
}
