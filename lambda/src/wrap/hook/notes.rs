//! What the hook wrote during one call: a line of JSON for each error.

use std::collections::HashMap;
use std::io::BufRead;

use backstop_driver::reported;
use backstop_engine::Failure;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default)]
pub(in crate::wrap) struct Notes {
    /// What the handler threw.
    pub(in crate::wrap) thrown: Option<Failure>,
    /// An exception or a rejection that nothing caught, which an earlier call may have left behind.
    pub(in crate::wrap) stray: Option<Failure>,
    /// What a batch library caught, by message id.
    pub(in crate::wrap) by_record: HashMap<String, Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Thrown(Value),
    Stray(Value),
    Record { id: String, error: Value },
}

impl Notes {
    /// A line that cannot be read, as when the disk filled, costs only its own error.
    pub(super) fn read(file: impl BufRead) -> Self {
        let mut notes = Self::default();
        let failure = |error| reported::from_json(&error).map(Failure::tidied);
        for line in file.split(b'\n').map_while(Result::ok) {
            match serde_json::from_slice(&line) {
                Ok(Line::Thrown(error)) => notes.thrown = failure(error),
                Ok(Line::Stray(error)) => notes.stray = failure(error),
                Ok(Line::Record { id, error }) => notes.by_record.extend(failure(error).map(|error| (id, error))),
                Err(_) => {}
            }
        }
        notes
    }
}
