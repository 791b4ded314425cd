//! Reads what a handler returned or threw.

use std::collections::{HashMap, HashSet};

use backstop_engine::{Failure, Job, Stage};
use serde_json::Value;

use super::WrapError;
use super::runtime::Answer;

const LIST: &str = "batchItemFailures";
const ID: &str = "itemIdentifier";

/// The result of each job, as far as the answer tells. The driver runs the others again, each alone.
pub(super) fn results(jobs: &[Job], answer: Result<Answer, WrapError>) -> Vec<Result<(), Failure>> {
    let failure = match answer {
        Ok(Answer { failed: true, errors, .. }) => errors.thrown.unwrap_or_default(),
        Ok(Answer { body, mut errors, .. }) => match listed(&body, jobs) {
            Ok(mut listed) => {
                for (id, error) in &mut listed {
                    *error = error.take().or_else(|| errors.by_record.remove(id));
                }
                return by_job(jobs, &listed);
            }
            Err(fault) => Failure::new("UnreadableBatchResponse", format!("the handler's response {fault}")),
        },
        Err(error) => Failure::new(error.error_type(), error.to_string()).at(Stage::Crash),
    };
    if jobs.len() == 1 {
        return vec![Err(failure)];
    }
    tracing::warn!(
        event = "batch_split",
        records = jobs.len(),
        error_type = failure.error_type,
        "the whole batch failed, so each record will run alone"
    );
    Vec::new()
}

/// The ids that a response lists, each with its error if it gives one. What Lambda would take
/// for the failure of the whole batch is a fault, and so is any other attempt at a list.
fn listed(response: &[u8], jobs: &[Job]) -> Result<HashMap<String, Option<Failure>>, &'static str> {
    if response.trim_ascii().is_empty() {
        return Ok(HashMap::new());
    }
    let response: Value = serde_json::from_slice(response).map_err(|_| "is not JSON")?;
    let items = match &response[LIST] {
        Value::Array(items) if !items.is_empty() => items,
        _ if tries_to_list(&response) => return Err(r#"is not shaped as {"batchItemFailures": [...]}"#),
        _ => return Ok(HashMap::new()),
    };
    let known: HashSet<_> = jobs.iter().map(|job| job.message.id()).collect();
    let entry = |item: &Value| match item[ID].as_str() {
        Some(id) if known.contains(id) => {
            Ok((id.to_owned(), Failure::from_json(&item["error"]).or_else(|| Failure::from_json(item))))
        }
        Some(_) => Err("lists an itemIdentifier that is the messageId of no record"),
        None => Err("lists a failure with no itemIdentifier"),
    };
    items.iter().map(entry).collect()
}

/// Whether it holds failures under a misspelled key, with no key, as no list, or encoded twice.
fn tries_to_list(response: &Value) -> bool {
    match response {
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            let empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            !empty && [LIST, "batchItemFailure", ID].iter().any(|name| key.replace('_', "").eq_ignore_ascii_case(name))
        }),
        Value::Array(items) => items.iter().any(|item| item.get(ID).is_some()),
        Value::String(text) => serde_json::from_str(text).is_ok_and(|inner| tries_to_list(&inner)),
        _ => false,
    }
}

fn by_job(jobs: &[Job], listed: &HashMap<String, Option<Failure>>) -> Vec<Result<(), Failure>> {
    let unexplained = || Failure::new("BatchItemFailure", "the handler listed the record and gave no error");
    let mut entries: Vec<_> = jobs.iter().map(|job| listed.get(job.message.id())).collect();
    // On FIFO, handlers stop at the first failure and list the rest, which they never ran.
    if jobs.iter().any(|job| job.message.delivery.sequence.is_some()) {
        let ran = entries.iter().rposition(|entry| !matches!(entry, Some(None)));
        let stopped_at = match ran {
            Some(place) if entries[place].is_some() => place,
            Some(place) => place + 1,
            None => 0,
        };
        entries.truncate(stopped_at + 1);
    }
    let mut results = vec![Ok(()); entries.len()];
    for (result, entry) in results.iter_mut().zip(entries) {
        if let Some(error) = entry {
            *result = Err(error.clone().unwrap_or_else(unexplained));
        }
    }
    results
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use backstop_engine::{Delivery, Message};

    use super::*;

    fn jobs(ids: &str, fifo: bool) -> Vec<Job> {
        let job = |(position, id): (usize, char)| {
            let delivery = Delivery { id: id.into(), sequence: fifo.then(String::new), ..Delivery::default() };
            Job { position, message: Arc::new(Message::open("q", delivery)), attempt: 1 }
        };
        ids.chars().enumerate().map(job).collect()
    }

    /// The error type of each result, which is empty for a success.
    fn read(jobs: &[Job], response: &'static str) -> Vec<String> {
        let results = results(jobs, Ok(Answer { body: response.into(), ..Answer::default() }));
        results.into_iter().map(|result| result.err().unwrap_or_default().error_type).collect()
    }

    #[test]
    fn a_response_that_lists_nothing_is_a_success() {
        for response in [
            "",
            "null",
            "{}",
            "[]",
            "7",
            r#""done""#,
            r#"{"statusCode":200}"#,
            r#"{"batchItemFailures":null}"#,
            r#"{"batchItemFailures":[]}"#,
        ] {
            assert_eq!(read(&jobs("ab", false), response), ["", ""], "{response}");
        }
    }

    #[test]
    fn a_malformed_list_is_never_a_success() {
        for response in [
            "{",
            r#"{"batchItemFailures":[{"itemIdentifier":""}]}"#,
            r#"{"batchItemFailures":[{"itemIdentifier":null}]}"#,
            r#"{"batchItemFailures":[{"itemIdentifier":"z"}]}"#,
            r#"{"batchItemFailures":[{"id":"a"}]}"#,
            r#"{"batchItemFailures":["a"]}"#,
            r#"{"batchItemFailures":{"itemIdentifier":"a"}}"#,
            r#"{"batch_item_failures":[{"itemIdentifier":"a"}]}"#,
            r#"{"BatchItemFailures":[{"ItemIdentifier":"a"}]}"#,
            r#"[{"itemIdentifier":"a"}]"#,
            r#""{\"batchItemFailures\":[{\"itemIdentifier\":\"a\"}]}""#,
        ] {
            assert_eq!(read(&jobs("a", false), response), ["UnreadableBatchResponse"], "{response}");
            assert_eq!(read(&jobs("ab", false), response), [""; 0], "{response}");
        }
    }

    #[test]
    fn an_item_may_carry_its_error() {
        let response = r#"{"batchItemFailures":[
            {"itemIdentifier":"d"},
            {"itemIdentifier":"a","error":{"type":"Nested"}},
            {"itemIdentifier":"b","errorType":"Flat"}]}"#;
        assert_eq!(read(&jobs("abcda", false), response), ["Nested", "Flat", "", "BatchItemFailure", "Nested"]);
    }

    #[test]
    fn records_listed_behind_a_fifo_failure_are_not_blamed() {
        let rest = r#"{"batchItemFailures":[{"itemIdentifier":"b"},{"itemIdentifier":"c"}]}"#;
        assert_eq!(read(&jobs("abc", true), rest), ["", "BatchItemFailure"]);
        assert_eq!(read(&jobs("bc", true), rest), ["BatchItemFailure"]);
        assert_eq!(read(&jobs("bca", true), rest), ["BatchItemFailure", "BatchItemFailure", ""]);
    }
}
