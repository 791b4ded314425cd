//! The headers that RabbitMQ adds when it dead-letters a message.

use lapin::types::{AMQPValue, FieldTable};

use super::values::text_in;
use crate::topology::names::is_delay_queue;

const DEATHS: &str = "x-death";

pub(super) fn is_death_header(name: &str) -> bool {
    name == DEATHS || name.starts_with("x-first-death-") || name.starts_with("x-last-death-")
}

/// The latest entry of `x-death` that is not of one of Backstop's delay queues.
pub(crate) fn latest_death(headers: &FieldTable) -> Option<&FieldTable> {
    headers.inner().get(DEATHS)?.as_array()?.into_iter().find(|death| !is_of_delay(death))?.as_field_table()
}

/// A header, without any trace of the delay queues. None if nothing else is left of it.
pub(super) fn without_delays(name: &str, value: &AMQPValue, headers: &FieldTable) -> Option<AMQPValue> {
    if let (DEATHS, Some(deaths)) = (name, value.as_array()) {
        let others: Vec<_> = deaths.into_iter().filter(|death| !is_of_delay(death)).cloned().collect();
        return (!others.is_empty()).then(|| AMQPValue::FieldArray(others.into()));
    }
    let queue_header = if name.starts_with("x-first-") { "x-first-death-queue" } else { "x-last-death-queue" };
    (!text_in(headers, queue_header).is_some_and(is_delay_queue)).then(|| value.clone())
}

fn is_of_delay(death: &AMQPValue) -> bool {
    death.as_field_table().and_then(|death| text_in(death, "queue")).is_some_and(is_delay_queue)
}
