//! What an error says about the data that it refused.

use serde_json::Value;

/// One thing that an error finds fault with.
pub(super) struct Complaint {
    /// The field's own name, without its path. It is empty for the whole document, and `None` if not said.
    pub field: Option<String>,
    pub seen: Seen,
}

/// What the error saw there.
pub(super) enum Seen {
    Unstated,
    Kind(Kind),
    AnythingBut(Kind),
    /// A string, number or boolean, as printed.
    Value(String),
    /// A string that was cut short.
    TextStarting(String),
    /// A string of more characters than this.
    LongerThan(usize),
    /// Null, or an empty string or list.
    Blank,
    /// No such field, in the object of this name. The name is empty at the top, or if not said.
    Nothing {
        parent: String,
    },
    /// No such field, in an object that Python printed so.
    NothingIn {
        printed: String,
    },
    /// No such field, in the object that closes here. Both count from 1.
    NothingBefore {
        line: usize,
        column: usize,
    },
}

impl Complaint {
    pub(super) fn at(path: &str, seen: Seen) -> Self {
        Self { field: Some(names_in(path).next_back().unwrap_or_default().into()), seen }
    }

    pub(super) fn anywhere(seen: Seen) -> Self {
        Self { field: None, seen }
    }

    pub(super) fn missing(path: &str) -> Self {
        Self::at(path, Seen::Nothing { parent: names_in(path).nth_back(1).unwrap_or_default().into() })
    }
}

/// The names in a path, however it is written: `$.lines[0].sku`, `lines/0/sku` or `'lines' -> 0 -> 'sku'`.
fn names_in(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    let steps = path.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    steps.filter(|step| step.contains(char::is_alphabetic))
}

/// The kinds of JSON value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Number,
    Text,
    Array,
    Object,
}

impl Kind {
    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::Text,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    /// The kind that the first word of `text` names, in any library's spelling.
    pub(super) fn named(text: &str) -> Option<Self> {
        let word = text.split(|c: char| !c.is_ascii_alphabetic() && c != '_').next()?;
        Some(match word.to_ascii_lowercase().as_str() {
            "null" | "nonetype" => Self::Null,
            "bool" | "boolean" => Self::Boolean,
            "number" | "int" | "integer" | "float" | "floating" | "double" | "decimal" => Self::Number,
            "str" | "string" => Self::Text,
            "array" | "list" | "sequence" | "begin_array" => Self::Array,
            "object" | "dict" | "map" | "begin_object" => Self::Object,
            _ => return None,
        })
    }
}
