//! Reads the fields and values that an error names in plain English.

use super::complaint::{Complaint, Seen};

/// What follows the name of a field that is wrong.
const FAULTS_AFTER: &[&str] = &[
    "must",
    "should",
    "cannot be",
    "can't be",
    "may not",
    "has to",
    "needs to",
    "is invalid",
    "is not a",
    "is not an",
    "is not valid",
    "is too",
    "is out",
    "is negative",
    "is malformed",
    "exceeds",
    "failed on",
];
/// What comes before one.
const FAULTS_BEFORE: &[&str] = &[
    "invalid",
    "malformed",
    "unknown",
    "unsupported",
    "unrecognized",
    "unrecognised",
    "illegal",
    "negative",
    "bad",
    "incorrect",
];
/// What comes before a field that is wrong, or before one that is missing.
const LABELS: &[&str] = &["parameter", "argument", "column", "path", "field"];
/// What follows the name of a field that is not there.
const ABSENCES_AFTER: &[&str] = &["is required", "is missing", "is a required", "is mandatory", "is a mandatory"];
/// What follows the name of a field that has no value. Programs say the same of their own arguments.
const BLANKS_AFTER: &[&str] = &[
    "must not be null",
    "must not be empty",
    "must not be blank",
    "cannot be null",
    "cannot be empty",
    "cannot be blank",
    "can't be blank",
    "should not be empty",
    "is empty",
];
/// What may follow "invalid" and a field. After another word, as in "invalid key length", the field is not the subject.
const AFTER_SUBJECTS: &[&str] = &["provided", "specified", "supplied", "given", "format", "value", "in", "for"];
/// Words by which a text explains, where a bare code or status does not.
const EXPLANATIONS: &[&str] = &[
    "is",
    "isn't",
    "are",
    "was",
    "were",
    "must",
    "should",
    "cannot",
    "can't",
    "can",
    "has",
    "have",
    "match",
    "exist",
    "support",
    "missed",
    "missing",
    "invalid",
    "unknown",
    "unsupported",
    "unrecognized",
    "required",
    "requires",
    "satisfy",
    "expected",
    "only",
];
/// Words that may stand between "missing" and the name.
const FILLERS: &[&str] = &["required", "mandatory", "field", "fields", "property", "attribute", "key", "the"];
/// How the names of settings end. A handler that lacks one was not given it by its operator.
const SETTINGS: &[&str] = &[
    "url",
    "uri",
    "key",
    "token",
    "secret",
    "password",
    "region",
    "bucket",
    "table",
    "tablename",
    "bucketname",
    "host",
    "port",
    "endpoint",
    "arn",
    "topic",
    "queue",
    "dsn",
    "string",
    "config",
    "clientid",
    "username",
    "model",
];
/// A value after one of these only says which message failed, as in "no rate for order 'o-1'".
const PREPOSITIONS: &[&str] = &["for", "of", "in", "on", "from", "to", "with", "at"];

/// The fields that the text calls wrong or missing.
pub(super) fn fields(text: &str) -> Vec<Complaint> {
    let words: Vec<_> = text.split_whitespace().collect();
    let tells_of_absence = ["missing", "Missing", "required", "Required"].iter().any(|word| text.contains(word));
    let mut complaints = Vec::new();
    for (at, word) in words.iter().enumerate() {
        let later = &words[at + 1..];
        if starts_with_any(later, ABSENCES_AFTER) {
            complaints.extend(subject(&words[..=at]).and_then(missing));
        } else if starts_with_any(later, BLANKS_AFTER) {
            complaints.extend(is_name(word).then(|| Complaint::at(word, Seen::Blank)));
        } else if starts_with_any(later, FAULTS_AFTER) {
            complaints.extend(is_name(word).then(|| Complaint::at(word, Seen::Unstated)));
        } else if is_any(word, &["missing", "required"]) {
            let fillers = later.iter().take_while(|word| is_any(word, FILLERS)).take(FILLERS.len()).count();
            // "missing field total" and "missing orderId" name a field; "missing port in address" may not.
            let name = later.get(fillers).filter(|name| fillers > 0 || is_set_apart(name) || later.len() == 1);
            complaints.extend(name.and_then(|name| missing(name)));
        } else if is_any(word, FAULTS_BEFORE) {
            complaints.extend(named_fault(later));
        } else if is_any(word, LABELS) && !tells_of_absence {
            complaints
                .extend(later.first().filter(|name| is_name(name)).map(|name| Complaint::at(name, Seen::Unstated)));
        }
    }
    complaints
}

/// The fields that the text calls missing or empty, settings among them.
pub(super) fn absences(text: &str) -> Vec<Complaint> {
    let words: Vec<_> = text.split_whitespace().collect();
    let tells_of_absence =
        |at: &usize| [ABSENCES_AFTER, BLANKS_AFTER].iter().any(|phrases| starts_with_any(&words[at + 1..], phrases));
    let names = (0..words.len()).filter(tells_of_absence).filter_map(|at| subject(&words[..=at]));
    let claim = |name| match missing(name) {
        // Only a body that has a setting such as `API_URL`, and leaves it empty, can be at fault for it.
        None if is_set_apart(name) => Complaint::at(name, Seen::Blank),
        _ => Complaint::at(name, Seen::Nothing { parent: String::new() }),
    };
    names.map(claim).collect()
}

/// Whether the text says why, beyond naming a code or a status.
pub(super) fn gives_reason(text: &str) -> bool {
    text.split_whitespace().any(|word| is_any(bare(word), EXPLANATIONS))
}

/// The name that these words end with, if it stands alone: "total" or "the total field", but not "a valid licence".
fn subject<'t>(words: &[&'t str]) -> Option<&'t str> {
    let mut backwards = words.iter().rev().copied();
    let name = backwards.by_ref().find(|word| !is_any(word, &["field", "property", "attribute"]))?;
    let starts_clause =
        backwards.find(|word| !is_any(word, FILLERS)).is_none_or(|word| word.ends_with([':', ',', '.', ';', '-']));
    (starts_clause || is_set_apart(name)).then_some(name)
}

/// Reads what follows a word such as "invalid": a field, and perhaps its value.
fn named_fault(words: &[&str]) -> Option<Complaint> {
    let seen = match words {
        [name, value, ..] if name.ends_with(':') => Seen::Value(bare(value).into()),
        [name, next, ..]
            if name.ends_with(char::is_alphanumeric) && !is_set_apart(name) && !is_any(next, AFTER_SUBJECTS) =>
        {
            return None;
        }
        _ => Seen::Unstated,
    };
    words.first().filter(|name| is_name(name)).map(|name| Complaint::at(name, seen))
}

fn missing(word: &str) -> Option<Complaint> {
    let name = bare(word);
    let letters = name.replace(['_', '-'], "").to_ascii_lowercase();
    let is_setting = !name.contains(char::is_lowercase) || SETTINGS.iter().any(|ending| letters.ends_with(ending));
    (!is_setting).then(|| Complaint::at(name, Seen::Nothing { parent: String::new() }))
}

/// The values that the text quotes, or ends with.
pub(super) fn values<'t>(text: &'t str) -> Vec<Complaint> {
    let mut starts_and_values = Vec::new();
    for quote in ['\'', '"', '`'] {
        // An apostrophe hides which quotes open, so every stretch between two is tried.
        let places: Vec<_> = text.match_indices(quote).map(|(at, _)| at).collect();
        starts_and_values.extend(places.windows(2).map(|pair| (pair[0], &text[pair[0] + 1..pair[1]])));
    }
    let line = text.lines().next().unwrap_or_default();
    for lead_in in [": ", " got ", " was ", " received "] {
        starts_and_values
            .extend(line.rsplit_once(lead_in).map(|(start, end)| (start.len() + lead_in.len(), bare(end))));
    }
    for lead_in in [" value: ", " value ", " convert "] {
        let first_word =
            |(start, end): (&str, &'t str)| Some((start.len() + lead_in.len(), bare(end.split(' ').next()?)));
        starts_and_values.extend(text.split_once(lead_in).and_then(first_word));
    }
    // A last word that is a number is more often a position. Java puts an enum's type before its value.
    let last_words = [line.rsplit_once(' '), line.rsplit_once('.')].into_iter().flatten();
    let last_words = last_words.filter(|(_, word)| is_name(word));
    starts_and_values.extend(last_words.map(|(start, word)| (start.len() + 1, bare(word))));

    let is_blamed = |(start, value): &(usize, &str)| !could_be_chance(value) && !only_identifies(&text[..*start]);
    let blamed = starts_and_values.into_iter().filter(is_blamed);
    blamed.map(|(_, value)| Complaint::anywhere(Seen::Value(value.into()))).collect()
}

/// Counts and positions are small numbers, and most bodies hold one too.
fn could_be_chance(value: &str) -> bool {
    let value = value.trim();
    value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit())
}

fn only_identifies(lead_in: &str) -> bool {
    let mut words = lead_in.split_whitespace().rev();
    let (last, before_last) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    // "for Integer(): 'x'" and "to float: 'x'" name the type that the value should have had.
    let names_a_type = last.ends_with(':') && (before_last == "to" || last.starts_with(char::is_uppercase));
    is_any(last, PREPOSITIONS) || is_any(before_last, PREPOSITIONS) && !names_a_type && last != "value"
}

/// A word without the quotes and punctuation around it.
fn bare(word: &str) -> &str {
    word.trim_matches(['\'', '"', '`', '(', ')', '[', ']', ',', '.', ':', ';', '!', ' '])
}

fn is_name(word: &str) -> bool {
    word.contains(char::is_alphabetic)
}

/// Whether it is quoted, or joined as only programs join words.
fn is_set_apart(word: &str) -> bool {
    word.contains(['\'', '"', '`', '_']) || word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase)
}

fn is_any(word: &str, candidates: &[&str]) -> bool {
    let word = word.trim_matches(['(', ':', ',']);
    candidates.iter().any(|candidate| word.eq_ignore_ascii_case(candidate))
}

fn starts_with_any(words: &[&str], phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| {
        let mut words = words.iter();
        phrase.split(' ').all(|wanted| words.next().is_some_and(|word| bare(word) == wanted))
    })
}
