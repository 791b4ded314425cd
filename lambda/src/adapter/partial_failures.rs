//! Whether a mapping has `ReportBatchItemFailures` on.

use std::collections::HashMap;
use std::time::Duration;

use backstop_engine::Timestamp;
use backstop_queue::{Aws, Error, Mappings, within};
use parking_lot::Mutex;

/// Lambda's control plane takes only 15 calls a second from a whole account.
const FRESH_FOR: Duration = Duration::from_mins(1);
const UNAVAILABLE_FOR: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

type Answer = Result<(), String>;

pub(super) struct PartialFailures {
    mappings: Mappings,
    /// By function and queue, with when each goes stale.
    answers: Mutex<HashMap<(String, String), (Answer, Timestamp)>>,
}

impl PartialFailures {
    pub(super) fn new(aws: Aws) -> Self {
        Self { mappings: Mappings::new(aws), answers: Mutex::default() }
    }

    /// Fails, with the cause and the cure, unless the setting is known to be on.
    pub(super) async fn confirm(&self, function: &str, queue: &str, now: Timestamp, limit: Duration) -> Answer {
        if queue.is_empty() {
            return Err("ReportBatchItemFailures cannot be checked, because the event has no eventSourceARN".into());
        }
        let key = (function.to_owned(), queue.to_owned());
        if let Some((answer, _)) = self.answers.lock().get(&key).filter(|(_, stale_at)| now < *stale_at) {
            return answer.clone();
        }
        let found = within(limit.min(LONGEST_WAIT), "Lambda", self.mappings.list(Some(function), Some(queue))).await;
        // Until an update is over, pollers may still go by the setting before it.
        let found = found.and_then(|mappings| match mappings.iter().find(|mapping| mapping.state == "Updating") {
            Some(mapping) => Err(Error::Unavailable(format!("mapping {} is being updated", mapping.uuid))),
            None => Ok(mappings),
        });
        let fresh_for = if matches!(found, Err(Error::Unavailable(_))) { UNAVAILABLE_FOR } else { FRESH_FOR };
        let answer = match found {
            Ok(mappings) if mappings.is_empty() => Err(format!(
                "ReportBatchItemFailures cannot be checked, because no mapping joins {queue} to {function}"
            )),
            Ok(mappings) => match mappings.iter().find(|mapping| !mapping.partial_failures) {
                Some(off) => Err(format!(
                    "ReportBatchItemFailures is missing from mapping {}; add it to its FunctionResponseTypes",
                    off.uuid
                )),
                None => Ok(()),
            },
            Err(error) => Err(format!("ReportBatchItemFailures cannot be checked: {error}")),
        };
        self.answers.lock().insert(key, (answer.clone(), now + fresh_for));
        answer
    }
}
