//! Reads what a handler returned or threw.

use std::collections::{HashMap, HashSet};

use backstop_driver::reported;
use backstop_engine::Failure;
use serde_json::Value;

use super::WrapError;
use super::runtime::Answer;

const LIST: &str = "batchItemFailures";
const ID: &str = "itemIdentifier";

pub(super) enum Reading {
    /// The handler returned, and listed these failures or none.
    Listed(List),
    /// The call failed as a whole.
    Failed(Failure),
}

#[derive(Default)]
pub(super) struct List {
    /// Each listed id, with its error if that is known.
    pub(super) errors: HashMap<String, Option<Failure>>,
    /// Whether the response itself holds errors, which Lambda would not know what to do with.
    pub(super) speaks_to_backstop: bool,
}

/// `ids` are those of the records that the handler was given.
pub(super) fn read<'a>(answer: &Result<Answer, WrapError>, ids: impl Iterator<Item = &'a str>) -> Reading {
    let answer = match answer {
        Ok(answer) => answer,
        Err(error) => return Reading::Failed(error.to_failure()),
    };
    if answer.failed {
        return Reading::Failed(answer.errors.thrown.clone().unwrap_or_default());
    }
    match listed(&answer.body, ids) {
        Ok(mut errors) => {
            let speaks_to_backstop = errors.values().any(Option::is_some);
            for (id, error) in errors.iter_mut().filter(|(_, error)| error.is_none()) {
                *error = answer.errors.by_record.get(id).cloned();
            }
            Reading::Listed(List { errors, speaks_to_backstop })
        }
        Err(fault) => {
            Reading::Failed(Failure::new("UnreadableBatchResponse", format!("the handler's response {fault}")))
        }
    }
}

/// The ids that a response lists, each with its error if it gives one. What Lambda would take
/// for the failure of the whole batch is a fault, and so is any other attempt at a list.
fn listed<'a>(
    response: &[u8],
    ids: impl Iterator<Item = &'a str>,
) -> Result<HashMap<String, Option<Failure>>, &'static str> {
    if response.trim_ascii().is_empty() {
        return Ok(HashMap::new());
    }
    let response: Value = serde_json::from_slice(response).map_err(|_| "is not JSON")?;
    let items = match &response[LIST] {
        Value::Array(items) if !items.is_empty() => items,
        _ if tries_to_list(&response) => return Err(r#"is not shaped as {"batchItemFailures": [...]}"#),
        _ => return Ok(HashMap::new()),
    };
    let known: HashSet<_> = ids.collect();
    let entry = |item: &Value| match item[ID].as_str() {
        Some(id) if known.contains(id) => {
            Ok((id.to_owned(), reported::from_json(&item["error"]).or_else(|| reported::from_json(item))))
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

impl List {
    /// The results of the records with these ids, up to where the handler may have stopped.
    pub(super) fn results<'a>(&self, ids: impl Iterator<Item = &'a str>, ordered: bool) -> Vec<Result<(), Failure>> {
        let mut entries: Vec<_> = ids.map(|id| self.errors.get(id)).collect();
        // On FIFO, handlers stop at the first failure and list the rest, which they never ran.
        // With no error to show where that was, the whole list stands, as it would without Backstop.
        let last_known_to_run = entries.iter().rposition(|entry| !matches!(entry, Some(None)));
        if let Some(failed) = last_known_to_run.filter(|place| ordered && entries[*place].is_some()) {
            entries.truncate(failed + 1);
        }
        let result = |entry: Option<&Option<Failure>>| match entry {
            Some(error) => Err(error.clone().unwrap_or_else(Failure::unexplained)),
            None => Ok(()),
        };
        entries.into_iter().map(result).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The error type of each record's result, which is empty for a success, or else of the whole call.
    fn types(ids: &str, ordered: bool, response: &'static str) -> Vec<String> {
        let ids = || ids.split_inclusive(|_| true);
        match read(&Ok(Answer { body: response.into(), ..Answer::default() }), ids()) {
            Reading::Listed(list) => list
                .results(ids(), ordered)
                .into_iter()
                .map(|result| result.err().unwrap_or_default().error_type)
                .collect(),
            Reading::Failed(failure) => vec![failure.error_type],
        }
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
            assert_eq!(types("ab", false, response), ["", ""], "{response}");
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
            assert_eq!(types("ab", false, response), ["UnreadableBatchResponse"], "{response}");
        }
    }

    #[test]
    fn an_item_may_carry_its_error() {
        let response = r#"{"batchItemFailures":[
            {"itemIdentifier":"d"},
            {"itemIdentifier":"a","error":{"type":"Nested"}},
            {"itemIdentifier":"b","errorType":"Flat"}]}"#;
        assert_eq!(types("abcda", false, response), ["Nested", "Flat", "", "BatchItemFailure", "Nested"]);
    }

    #[test]
    fn records_listed_behind_a_fifo_failure_are_not_blamed() {
        let rest = r#"{"batchItemFailures":[{"itemIdentifier":"b","errorType":"Bad"},{"itemIdentifier":"c"}]}"#;
        assert_eq!(types("abc", true, rest), ["", "Bad"]);
        assert_eq!(types("bca", true, rest), ["Bad", "BatchItemFailure", ""]);
    }

    #[test]
    fn a_fifo_list_with_no_error_stands_whole() {
        let rest = r#"{"batchItemFailures":[{"itemIdentifier":"b"},{"itemIdentifier":"c"}]}"#;
        assert_eq!(types("abc", true, rest), ["", "BatchItemFailure", "BatchItemFailure"]);
    }
}
