//! Words the cure for a mistake.

/// What people write by analogy with other tools, and the key that they want.
const OTHER_NAMES: &[(&str, &[&str])] = &[
    ("error-type", &["type", "error", "exception", "exception-type", "error-class", "error-name"]),
    ("error-contains", &["message", "error-message", "message-contains", "contains", "text", "error-text"]),
    ("error-regex", &["regex", "message-regex", "pattern", "matches", "message-matches"]),
    ("error-phrase", &["phrase", "words"]),
    ("stack-contains", &["stack", "stack-trace", "trace", "traceback", "error-stack"]),
    ("include", &["import", "imports", "extends", "use"]),
    ("code", &["error-code", "sqlstate", "errno"]),
    ("status", &["http-status", "status-code"]),
    ("queue", &["source", "queue-name"]),
    ("body", &["field", "fields", "json", "payload", "body-field"]),
    ("backoff", &["delay", "wait", "retry-after", "interval", "retry"]),
    ("tiers", &["delays", "schedule", "steps"]),
    ("max-attempts", &["retries", "max-retries", "tries", "limit"]),
    ("give-up-after", &["max-age", "timeout", "deadline", "max-time"]),
    ("attempts", &["min-attempts", "attempt"]),
    ("first", &["initial", "base", "min", "start"]),
    ("factor", &["multiplier"]),
    ("max", &["cap", "maximum"]),
    ("park", &["dlq", "dead-letter", "fail"]),
    ("discard", &["drop", "delete", "ignore"]),
];

/// `a`, `b` or `c`.
pub(super) fn list(words: &[&str]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| format!("`{word}`")).collect();
    match quoted.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => quoted.concat(),
    }
}

/// The known word that `given` most likely means.
pub(super) fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let given = given[..given.floor_char_boundary(64)].trim().to_lowercase().replace(['_', ' '], "-");
    let by_name =
        known.iter().find(|word| OTHER_NAMES.iter().any(|(key, names)| key == *word && names.contains(&&*given)));
    let distance = |word: &&&str| strsim::damerau_levenshtein(&given, word);
    by_name.or_else(|| known.iter().min_by_key(distance).filter(|word| distance(word) <= 1 + word.len() / 4)).copied()
}

pub(super) fn for_key(key: &str, known: &[&str], place: &str) -> String {
    let cure = match nearest(key, known) {
        Some(word) => format!("did you mean `{word}`?"),
        None if key == "include" => "move it to the top of the file, above the first `[`".into(),
        None if key == "jitter" => "Backstop adds jitter by itself".into(),
        None => format!("use {}", list(known)),
    };
    format!("unknown key `{}` {place}; {cure}", &key[..key.floor_char_boundary(64)])
}

/// Adds a cure to the TOML parser's message. The fault lies between `before` and `rest`.
pub(super) fn for_syntax(message: &str, (before, rest): (&str, &str)) -> String {
    let line = before.rsplit('\n').next().unwrap_or_default();
    let cure = if rest.starts_with(['“', '”', '‘', '’']) {
        "; use straight quotes, not curly ones"
    } else if rest.starts_with('\u{a0}') {
        "; replace the non-breaking space with a plain one"
    } else if message.contains("carriage return") {
        "; save the file with LF or CRLF line ends"
    } else if line.starts_with("```") || rest.starts_with("```") {
        "; remove the Markdown fence"
    } else if message.contains("escape") {
        r"; put regular expressions in single quotes, as in '\d+'"
    } else if message.contains("duplicate key") {
        "; give one key a list of values, or start another rule with `[[rule]]`"
    } else {
        ""
    };
    format!("not valid TOML: {message}{cure}")
}
