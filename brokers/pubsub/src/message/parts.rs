//! A text that is too long for one attribute, under `NAME`, `NAME.2`, `NAME.3` and so on.

use std::collections::BTreeMap;

/// The most bytes in an attribute's value.
pub(super) const VALUE_BYTES: usize = 1024;

/// Cuts `text` between characters, into as few attributes as will hold it.
pub(super) fn split(name: &str, text: &str) -> Vec<(String, String)> {
    let (mut parts, mut rest) = (Vec::new(), text);
    loop {
        let (part, later) = rest.split_at(rest.floor_char_boundary(VALUE_BYTES));
        parts.push((name_of_part(name, parts.len() + 1), part.to_owned()));
        rest = later;
        if rest.is_empty() {
            return parts;
        }
    }
}

/// Takes the parts out if `read` accepts their text. Otherwise they stay, as the producer's own.
pub(super) fn take<T>(
    attributes: &mut BTreeMap<String, String>,
    name: &str,
    read: impl FnOnce(String) -> Option<T>,
) -> Option<T> {
    // Healthy traffic pays for one look-up.
    attributes.get(name)?;
    let names = (1..).map(|number| name_of_part(name, number));
    let names: Vec<_> = names.take_while(|part| attributes.contains_key(part)).collect();
    let value = read(names.iter().map(|part| attributes[part].as_str()).collect())?;
    attributes.retain(|other, _| !names.contains(other));
    Some(value)
}

fn name_of_part(name: &str, number: usize) -> String {
    if number == 1 { name.to_owned() } else { format!("{name}.{number}") }
}
