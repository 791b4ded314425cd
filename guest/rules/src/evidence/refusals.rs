//! Reads what a database or a service says of the data that it refused.

use super::complaint::{Complaint, Seen};
use super::text::{after, between};

/// The marks on either side of a refused value.
const AROUND_VALUES: &[(&str, &str)] = &[
    (" value: '", "' for column"),
    ("value \"", "\" is out of range"),
    ("Duplicate entry '", "' for key"),
    (")=(", ") already exists"),
    ("The duplicate key value is (", ")"),
];
/// PostgreSQL's errors that end with the value, as in `invalid input syntax for type uuid: "undefined"`.
const BEFORE_LAST_VALUES: &[&str] = &["invalid input syntax", "invalid input value", "field value out of range"];
/// The marks on either side of a column that was given no value.
const AROUND_NULL_COLUMNS: &[(&str, &str)] = &[
    ("null value in column ", " "),
    ("Column '", "' cannot be null"),
    ("NULL into column '", "'"),
    ("NOT NULL constraint failed: ", " "),
];
/// Columns that a program or its database fills in, and a producer does not.
const GENERATED_COLUMNS: &[&str] = &["id", "uuid", "version", "createdat", "updatedat", "insertedat", "createdby"];

/// What the text claims of the data, where a body could show otherwise.
pub(super) fn claims(text: &str) -> Vec<Complaint> {
    let mut claims = Vec::new();
    if let Some(value) = refused_value(text) {
        // A key may have several columns.
        let parts = value.split(", ").chain([value]);
        claims.extend(parts.map(|part| Complaint::anywhere(Seen::Value(part.into()))));
    }
    claims.extend(null_column(text));
    let longest = between(text, "too long for type character varying(", ")").and_then(|digits| digits.parse().ok());
    claims.extend(longest.map(|characters| Complaint::anywhere(Seen::LongerThan(characters))));
    claims
}

fn refused_value(text: &str) -> Option<&str> {
    let last = || between(BEFORE_LAST_VALUES.iter().find_map(|lead_in| after(text, lead_in))?, ": \"", "\"");
    let mongo = || between(after(text, "dup key: { ")?, ": ", " }").map(|value| value.trim_matches('"'));
    AROUND_VALUES.iter().find_map(|(start, end)| between(text, start, end)).or_else(last).or_else(mongo)
}

fn null_column(text: &str) -> Option<Complaint> {
    // The space ends a name that ends the text.
    let text = [text, " "].concat();
    let column = AROUND_NULL_COLUMNS.iter().find_map(|(start, end)| between(&text, start, end))?.lines().next()?;
    let blank = Complaint::at(column, Seen::Blank);
    let letters = blank.field.as_deref()?.replace('_', "").to_ascii_lowercase();
    let is_generated = GENERATED_COLUMNS.contains(&letters.as_str());
    Some(if is_generated { blank } else { Complaint::at(column, Seen::Nothing { parent: String::new() }) })
}
