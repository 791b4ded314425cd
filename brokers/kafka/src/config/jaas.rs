//! The value of `sasl.jaas.config`: `MODULE required NAME="VALUE" …;`.

use std::collections::HashMap;

use regex_lite::Regex;

/// The options of the login module.
pub(super) fn options(entry: &str) -> HashMap<String, String> {
    let option = r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#;
    let (option, escape) =
        (Regex::new(option).expect("a valid pattern"), Regex::new(r"\\(.)").expect("a valid pattern"));
    let pairs = option.captures_iter(entry).map(|found| {
        let (_, [name, value]) = found.extract();
        (name.to_owned(), escape.replace_all(value, "$1").into_owned())
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_may_be_quoted_either_way_or_bare() {
        let options = super::options(r#"a.B required username = bo password="p\"a; x=y" other='it\'s';"#);
        let expected = [("username", "bo"), ("password", r#"p"a; x=y"#), ("other", "it's")];
        assert_eq!(options, expected.map(|(name, value)| (name.into(), value.into())).into());
    }
}
