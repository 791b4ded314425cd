//! Keys that live in message bodies.

use std::collections::HashMap;

use serde_json::value::RawValue;

/// The text or number at a dotted `path` in a JSON body, for use as a key.
///
/// Numbers keep their digits: as floats, two long ids could become one.
pub fn field_of(body: &str, path: &str) -> Option<String> {
    let mut json = body;
    for step in path.split('.') {
        json = match step.parse::<usize>() {
            Ok(index) if json.trim_start().starts_with('[') => {
                serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(index)?.get()
            }
            _ => serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?.get(step)?.get(),
        };
    }
    match json.as_bytes().first()? {
        b'"' => serde_json::from_str::<String>(json).ok().filter(|text| !text.trim().is_empty()),
        b'-' | b'0'..=b'9' => Some(json.to_owned()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::field_of;

    #[test]
    fn business_keys_are_text_or_whole_digit_strings() {
        let body =
            r#"{"order":{"id":"o-\u0031","n":123456789012345678901234567890,"tags":["a"],"none":null,"blank":" "}}"#;
        assert_eq!(field_of(body, "order.id").unwrap(), "o-1");
        assert_eq!(field_of(body, "order.n").unwrap(), "123456789012345678901234567890");
        assert_eq!(field_of(body, "order.tags.0").unwrap(), "a");
        for shared_by_many in ["order", "order.none", "order.blank", "order.tags.1", "missing"] {
            assert_eq!(field_of(body, shared_by_many), None, "{shared_by_many}");
        }
    }
}
