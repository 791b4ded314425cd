//! What came of a simulation.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

/// The figures of one run. Each message counts once, as handled, dead, discarded, queued or lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// Messages on which the handler succeeded.
    pub handled: u64,
    /// Messages that are in the dead-letter queue and were never handled.
    pub dead_letters: u64,
    /// Those of them that are not poison, and so need a redrive.
    pub healthy_dead_letters: u64,
    /// Dead letters by Backstop's reason. `no-reason` counts those that SQS moved, or that had no room for one.
    pub reasons: BTreeMap<&'static str, u64>,
    /// Messages that the policy discarded.
    pub discarded: u64,
    /// Those of them that are not poison.
    pub healthy_discarded: u64,
    /// Messages still on the queue at the horizon.
    pub queued: u64,
    /// Messages that are none of these.
    pub lost: u64,
    /// Calls of the handler.
    pub handler_calls: u64,
    /// Those of them made during the outage.
    pub outage_calls: u64,
    /// Invocations of the function.
    pub invocations: u64,
    /// Requests to SQS by the function and by Lambda's poller, leaving out empty polls.
    pub sqs_requests: u64,
    /// How often an instance's breaker opened.
    pub breaker_openings: u64,
    /// How often an instance learnt of an incident.
    pub incidents: u64,
    /// Messages that were held, though neither they nor the outage would have made them fail.
    pub healthy_held: u64,
    /// Requests to the state table.
    pub table_requests: u64,
    /// How often the policy gave no verdict.
    pub policy_faults: u64,
    /// From the outage's end until every healthy message sent before then was handled.
    /// None if there was no outage, or if one of them never was.
    #[serde(rename = "recovery_s", serialize_with = "optional_seconds")]
    pub recovery: Option<Duration>,
    /// When the queue was empty for good, or the horizon.
    #[serde(rename = "finished_s", serialize_with = "seconds")]
    pub finished: Duration,
    /// The run at even intervals, and at its end.
    pub timeline: Vec<Sample>,
    /// Breaches of the other promises.
    #[serde(skip)]
    pub audit: Audit,
}

/// One moment of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sample {
    /// When.
    #[serde(rename = "at_s", serialize_with = "seconds")]
    pub at: Duration,
    /// Messages on the queue.
    pub queued: u64,
    /// Messages handled so far.
    pub handled: u64,
    /// Messages in the dead-letter queue.
    pub dead_letters: u64,
    /// Handler calls so far.
    pub handler_calls: u64,
}

/// What tests of order, idempotency and deadlines look at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// Successes on a message that had already succeeded.
    pub repeats: u64,
    /// Those explained neither by a crash or a store failure between a success and its record, nor by a
    /// replay that had no room for its first id.
    pub unexplained_repeats: u64,
    /// Those on a message that met no crash, no duplicate delivery and no fault of SQS or the store.
    pub needless_repeats: u64,
    /// FIFO messages first handled after a later one of their group. Left out are released groups, and
    /// replays of dead letters that SQS moved or that had been overtaken already.
    pub reordered: u64,
    /// FIFO messages that Backstop parked and whose group went on. Left out are those that could
    /// wait no longer while the state store was failing, which SQS would have moved in any case.
    pub passed_over: u64,
    /// Those of them parked with receives and retention to spare.
    pub passed_over_early: u64,
    /// FIFO messages that succeeded, came again, and were parked as following a later one.
    pub parked_after_success: u64,
    /// Writes to a parked key that brought back messages from before its release.
    pub releases_undone: u64,
    /// Messages given to a poll whose worker had stopped listening for it.
    pub abandoned_receives: u64,
    /// Dead letters that were sent back.
    pub redriven: u64,
    /// Invocations that ran into their deadline.
    pub overruns: u64,
    /// Instances that crashed.
    pub crashes: u64,
}

fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    span.as_secs_f64().serialize(serializer)
}

fn optional_seconds<S: Serializer>(span: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    span.map(|span| span.as_secs_f64()).serialize(serializer)
}
