//! Messages that script their handler.

use std::fmt;
use std::ops::Range;

use backstop_engine::{Content, Outgoing};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    Transient,
    Permanent,
}

impl Failure {
    /// The `fail` field of a body.
    pub(crate) fn script(self) -> Value {
        match self {
            Self::Transient => json!({ "type": "TimeoutError", "message": "timed out" }),
            Self::Permanent => json!({ "type": "ValidationError", "message": "quantity must be positive" }),
        }
    }
}

/// A kind of batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) records: usize,
    pub(crate) body_bytes: usize,
    pub(crate) fifo: bool,
    pub(crate) failing_percent: usize,
    pub(crate) failure: Failure,
}

impl Shape {
    pub(crate) const fn healthy(records: usize, body_bytes: usize) -> Self {
        Self { records, body_bytes, fifo: false, failing_percent: 0, failure: Failure::Transient }
    }

    pub(crate) const fn fifo(self) -> Self {
        Self { fifo: true, ..self }
    }

    pub(crate) const fn failing(self, failing_percent: usize, failure: Failure) -> Self {
        Self { failing_percent, failure, ..self }
    }

    /// Whether message `number` fails. Failures are evenly spread.
    pub(crate) fn fails(self, number: usize) -> bool {
        (number + 1) * self.failing_percent / 100 > number * self.failing_percent / 100
    }

    /// The messages of one batch.
    pub(crate) fn messages(self) -> impl Iterator<Item = Outgoing> {
        self.numbered(0..self.records, json!({ "fail": self.failure.script() }))
    }

    /// The messages with these numbers. Those that fail get the fields of `script`.
    pub(crate) fn numbered(self, numbers: Range<usize>, script: Value) -> impl Iterator<Item = Outgoing> {
        let line = json!({ "sku": "SKU-20417", "quantity": 2, "price": 19.95, "note": "gift wrap" }).to_string();
        numbers.map(move |number| {
            let mut head = if self.fails(number) { script.clone() } else { json!({}) };
            head["id"] = format!("o-{number:07}").into();
            let head = head.to_string();
            let head = format!("{},\"lines\":[", &head[..head.len() - 1]);
            let lines = self.body_bytes.saturating_sub(head.len() + 2) / (line.len() + 1);
            let body = format!("{head}{}]}}", vec![line.as_str(); lines].join(","));
            // Two messages to a group.
            let group = self.fifo.then(|| format!("customer-{}", number / 2));
            let deduplication_id = self.fifo.then(|| number.to_string());
            Outgoing { deduplication_id, ..Content { group, ..Content::new(body) }.into() }
        })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.body_bytes {
            bytes @ ..1000 => write!(f, "{} x {bytes} B", self.records)?,
            bytes @ ..0x10_0000 => write!(f, "{} x {} kB", self.records, bytes / 1000)?,
            bytes => write!(f, "{} x {} MiB", self.records, bytes >> 20)?,
        }
        if self.fifo {
            write!(f, ", FIFO")?;
        }
        match (self.failing_percent, self.failure) {
            (0, _) => Ok(()),
            (percent, Failure::Transient) => write!(f, ", {percent}% time out"),
            (percent, Failure::Permanent) => write!(f, ", {percent}% invalid"),
        }
    }
}
