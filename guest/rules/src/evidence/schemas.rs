//! Reads the errors of libraries that check data against a schema or decode it into a type.
//!
//! Programs use these on replies as well as on messages, and the errors look the same.

use serde_json::Value;

use super::complaint::{Complaint, Kind, Seen};
use super::text::{after, between};
use crate::search::contains;

type Reader = fn(&str) -> Option<Vec<Complaint>>;

/// Words that mark each library's errors, and how to read them.
const READERS: &[(&str, Reader)] = &[
    (" [type=", pydantic),
    (" (type=", pydantic_1),
    ("\"path\":", zod),
    ("Failed validating ", jsonschema),
    ("': ['", marshmallow),
    ("cannot unmarshal ", go),
    ("json: unknown field ", go),
    ("Cannot deserialize ", jackson),
    ("Cannot construct instance ", jackson),
    ("Unrecognized field \"", jackson),
    ("Missing required creator ", jackson),
    (" path $", gson),
    ("could not be converted to ", system_text_json),
    ("could not be mapped to ", system_text_json),
    (". Path '", newtonsoft),
    (" at line ", serde),
    ("\", line: ", serde_unwrapped),
    (" validation failed: ", mongoose),
];

/// Empty unless the text is such a library's, about data that did parse.
pub(super) fn complaints(text: &str) -> Vec<Complaint> {
    let readers = READERS.iter().filter(|(mark, _)| contains(text, mark));
    readers.filter_map(|(_, read)| read(text)).next().or_else(|| joi(text)).unwrap_or_default()
}

fn kind_after(text: &str, start: &str) -> Option<Seen> {
    after(text, start).and_then(Kind::named).map(Seen::Kind)
}

fn value_between(text: &str, start: &str, end: &str) -> Option<Seen> {
    between(text, start, end).map(|value| Seen::Value(value.into()))
}

/// pydantic's indented lines, each with the path above it. That is empty for a fault of the whole model.
fn faults_by_path(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut path = "";
    text.lines().skip(1).filter_map(move |line| {
        if !line.starts_with(' ') {
            path = line;
        }
        line.contains("type=").then_some((path, line))
    })
}

/// `quantity`, then `  Input should be… [type=int_parsing, input_value='two', input_type=str]`.
fn pydantic(text: &str) -> Option<Vec<Complaint>> {
    let read = |(path, fault): (&str, &str)| {
        let is_missing = fault.contains("[type=missing");
        match between(fault, "input_value=", ", input_type=") {
            Some(printed) if is_missing => Complaint::at(path, Seen::NothingIn { printed: printed.into() }),
            None if is_missing => Complaint::missing(path),
            Some(printed) if printed.starts_with("{'") && path.is_empty() => {
                Complaint::anywhere(Seen::NothingIn { printed: printed.into() })
            }
            Some(printed) => Complaint::at(path, python_value(printed)),
            None => Complaint::at(path, Seen::Unstated),
        }
    };
    Some(faults_by_path(text).filter(|(_, fault)| !fault.contains("[type=json_invalid")).map(read).collect())
}

fn python_value(printed: &str) -> Seen {
    let printed = printed.strip_prefix('u').filter(|rest| rest.starts_with('\'')).unwrap_or(printed);
    let unquoted = printed.trim_matches(['\'', '"']);
    match (printed.as_bytes(), unquoted.split_once("...")) {
        (b"None", _) => Seen::Kind(Kind::Null),
        ([b'[', ..], _) => Seen::Kind(Kind::Array),
        ([b'{', ..], _) => Seen::Kind(Kind::Object),
        (_, Some((start, _))) => Seen::TextStarting(start.into()),
        (_, None) => Seen::Value(unquoted.into()),
    }
}

/// `quantity`, then `  field required (type=value_error.missing)`.
fn pydantic_1(text: &str) -> Option<Vec<Complaint>> {
    let read = |(path, fault): (&str, &str)| match fault.contains("value_error.missing") {
        true => Complaint::missing(path),
        false => Complaint::at(path, Seen::Unstated),
    };
    Some(faults_by_path(text).map(read).collect())
}

/// A JSON list of issues. One that was cut short is read as far as it goes.
fn zod(text: &str) -> Option<Vec<Complaint>> {
    let mut rest = after(text, "[")?;
    let mut complaints = Vec::new();
    loop {
        let mut reader = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let Some(complaint) = reader.next().and_then(|issue| zod_issue(&issue.ok()?)) else { break };
        complaints.push(complaint);
        rest = rest[reader.byte_offset()..].trim_start().trim_start_matches(',');
    }
    (!complaints.is_empty()).then_some(complaints)
}

fn zod_issue(issue: &Value) -> Option<Complaint> {
    let steps: Vec<_> = issue["path"].as_array()?.iter().filter_map(Value::as_str).collect();
    let path = steps.join(".");
    // zod 4 says what it received only in the message.
    let received = issue["received"].as_str().or_else(|| after(issue["message"].as_str()?, "received "));
    Some(match (issue["code"].as_str()?, received) {
        (_, Some("undefined")) => Complaint::missing(&path),
        ("unrecognized_keys", _) => Complaint::at(issue["keys"][0].as_str()?, Seen::Unstated),
        ("invalid_type", Some(kind)) => Complaint::at(&path, Kind::named(kind).map_or(Seen::Unstated, Seen::Kind)),
        (_, Some(value)) => Complaint::at(&path, Seen::Value(value.into())),
        (_, None) => Complaint::at(&path, Seen::Unstated),
    })
}

/// Ends with `On instance['quantity']:` and the value.
fn jsonschema(text: &str) -> Option<Vec<Complaint>> {
    let (path, printed) = after(text, "\nOn instance")?.split_once(":\n")?;
    let printed = printed.trim();
    Some(vec![match text.split_once(" is a required property") {
        Some((field, _)) => Complaint::at(field, Seen::NothingIn { printed: printed.into() }),
        None => Complaint::at(path, python_value(printed)),
    }])
}

/// `{'email': ['Not a valid email address.']}`.
fn marshmallow(text: &str) -> Option<Vec<Complaint>> {
    let read = |(path, fault): (&str, &str)| match fault.starts_with("Missing data") {
        true => Complaint::missing(path),
        false => Complaint::at(path, Seen::Unstated),
    };
    let faults = text.strip_prefix("{'")?.split("']").filter_map(|fault| fault.split_once("': ['"));
    Some(faults.map(read).collect())
}

/// `"lines[0].quantity" must be a number`.
fn joi(text: &str) -> Option<Vec<Complaint>> {
    let (path, fault) = text.strip_prefix('"')?.split_once("\" ")?;
    if fault.starts_with("is required") {
        return Some(vec![Complaint::missing(path)]);
    }
    let is_fault =
        ["must ", "is not allowed", "length must", "with value"].iter().any(|start| fault.starts_with(start));
    let wanted = after(fault, "must be a ").and_then(Kind::named);
    is_fault.then(|| vec![Complaint::at(path, wanted.map_or(Seen::Unstated, Seen::AnythingBut))])
}

/// ``Order validation failed: total: Path `total` is required.``
fn mongoose(text: &str) -> Option<Vec<Complaint>> {
    if let Some(path) = between(text, ": Path `", "` is required") {
        return Some(vec![Complaint::missing(path)]);
    }
    let path = between(text, " at path \"", "\"")?;
    Some(vec![Complaint::at(path, value_between(text, " failed for value \"", "\" ")?)])
}

/// `cannot unmarshal string into Go struct field Order.quantity of type int`.
fn go(text: &str) -> Option<Vec<Complaint>> {
    if let Some(field) = between(text, "json: unknown field \"", "\"") {
        return Some(vec![Complaint::at(field, Seen::Unstated)]);
    }
    let path = between(text, "Go struct field ", " of type").unwrap_or_default();
    Some(vec![Complaint::at(path, kind_after(text, "cannot unmarshal ")?)])
}

/// `… from String "two" … (through reference chain: Order["quantity"])`.
fn jackson(text: &str) -> Option<Vec<Complaint>> {
    let chain = after(text, "through reference chain: ").unwrap_or_default();
    let steps: Vec<_> = chain.split('"').skip(1).step_by(2).collect();
    let path = between(text, "Unrecognized field \"", "\"").map_or_else(|| steps.join("."), String::from);
    if text.contains("Missing required creator property") {
        return Some(vec![Complaint::missing(&path)]);
    }
    let seen = value_between(text, " from String \"", "\"").or_else(|| kind_after(text, "` from "));
    Some(vec![Complaint::at(&path, seen.unwrap_or(Seen::Unstated))])
}

/// `Expected an int but was STRING at line 1 column 20 path $.quantity`, and Moshi's like it.
fn gson(text: &str) -> Option<Vec<Complaint>> {
    let path = after(text, " path $")?.lines().next().unwrap_or_default();
    Some(vec![Complaint::at(path, kind_after(text, " but was ")?)])
}

/// `The JSON value could not be converted to System.Int32. Path: $.quantity | LineNumber: 0`.
fn system_text_json(text: &str) -> Option<Vec<Complaint>> {
    if let Some(field) = between(text, "The JSON property '", "' could not be mapped") {
        return Some(vec![Complaint::at(field, Seen::Unstated)]);
    }
    let wanted = match between(text, "converted to ", ". Path")? {
        "System.String" => Seen::AnythingBut(Kind::Text),
        "System.Boolean" => Seen::AnythingBut(Kind::Boolean),
        _ => Seen::Unstated,
    };
    let path = after(text, "Path: $")?.split(" |").next()?;
    Some(vec![Complaint::at(path, if path.is_empty() { Seen::AnythingBut(Kind::Object) } else { wanted })])
}

/// `Could not convert string to integer: two. Path 'quantity', line 1, position 20.`
fn newtonsoft(text: &str) -> Option<Vec<Complaint>> {
    let path = between(text, ". Path '", "'")?;
    if let Some(field) = between(text, "Required property '", "'") {
        return Some(vec![Complaint::missing(&[path, field].join("."))]);
    }
    let seen = value_between(text, "converting value \"", "\" to type")
        .or_else(|| kind_after(text, "converting value {"))
        .or_else(|| kind_after(text, "the current JSON "))
        .or_else(|| value_between(after(text, "Could not convert ")?, ": ", ". Path"))?;
    Some(vec![Complaint::at(path, seen)])
}

/// ``missing field `sku` at line 1 column 20``, or `invalid type: string "two", expected u32 at line…`.
fn serde(text: &str) -> Option<Vec<Complaint>> {
    if let Some(field) = between(text, "missing field `", "`") {
        let number = |label| after(text, label)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let (line, column) = (number(" at line ")?, number(" column ")?);
        return Some(vec![Complaint::at(field, Seen::NothingBefore { line, column })]);
    }
    if let Some(field) = between(text, "unknown field `", "`") {
        return Some(vec![Complaint::at(field, Seen::Unstated)]);
    }
    let found =
        ["invalid type: ", "invalid value: ", "unknown variant "].iter().find_map(|start| after(text, start))?;
    let found = found.split(", expected").next()?;
    let value = value_between(found, "\"", "\"").or_else(|| value_between(found, "`", "`"));
    Some(vec![match (value, Kind::named(found)) {
        (Some(value), _) => Complaint::anywhere(value),
        (None, Some(Kind::Null)) => Complaint::anywhere(Seen::Kind(Kind::Null)),
        // Any document holds a map or a list somewhere, so only a whole document that is a list tells.
        (None, _) => Complaint::at("", Seen::AnythingBut(Kind::Object)),
    }])
}

/// The same errors as `unwrap` prints them: ``Error("missing field `sku`", line: 1, column: 20)``.
fn serde_unwrapped(text: &str) -> Option<Vec<Complaint>> {
    serde(&text.replace("\", line: ", " at line ").replace(", column: ", " column ").replace("\\\"", "\""))
}
