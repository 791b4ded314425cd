//! Splits an error's text into the words that the program wrote, leaving out the data that it quotes.

/// A run of letters, digits and underscores.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    /// The byte before it, or a line break at the start of a text.
    pub before: u8,
    /// All the text after it.
    pub rest: &'a str,
    /// Whether it begins a text or follows something that was left out.
    pub follows_gap: bool,
}

impl Word<'_> {
    pub(super) fn is_any(&self, candidates: &[&str]) -> bool {
        candidates.iter().any(|candidate| self.text.eq_ignore_ascii_case(candidate))
    }

    /// Whether it ends in one of these, as `statusCode` and `error_code` end in `code`.
    pub(super) fn ends_with_any(&self, endings: &[&str]) -> bool {
        let text = self.text.as_bytes();
        let ends_with = |ending: &[u8]| text[text.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending);
        endings.iter().any(|ending| ends_with(ending.as_bytes()))
    }

    pub(super) fn is_number(&self) -> bool {
        self.text.bytes().all(|byte| byte.is_ascii_digit())
    }
}

/// A quotation after one of these is another program's error, not the user's data.
const REPORTS: &[&str] = &[
    "message",
    "msg",
    "error",
    "exception",
    "response",
    "details",
    "detail",
    "description",
    "title",
    "cause",
    "said",
    "replied",
    "returned",
    "responded",
];
/// The same, but only as a key: `code: "X"` is a report, while `unknown code "X"` quotes data.
const REPORT_KEYS: &[&str] = &["code", "type", "status", "state", "reason", "name", "text", "body", "failed"];

/// The words of these texts, without quoted data, stack frames, URLs, ARNs, paths and SQL statements.
pub(super) fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Word<'a>> {
    let mut words = Vec::new();
    for text in texts {
        words.reserve(text.len() / 4);
        Scanner { text, at: 0, follows_gap: true, unclosed: [false; 3], words: &mut words }.run();
    }
    words
}

struct Scanner<'a, 'w> {
    text: &'a str,
    at: usize,
    follows_gap: bool,
    /// Kinds of quote that close nowhere further on, so that no search is repeated.
    unclosed: [bool; 3],
    words: &'w mut Vec<Word<'a>>,
}

impl Scanner<'_, '_> {
    fn run(&mut self) {
        while let Some(&byte) = self.text.as_bytes().get(self.at) {
            match byte {
                b' ' => self.at += 1,
                _ if is_word_byte(byte) => self.word(),
                b'"' => self.quote(0),
                b'\'' => self.quote(1),
                b'`' => self.quote(2),
                b'\n' => self.line(),
                b'/' if matches!(self.before(), b' ' | b'\n' | b'(') => self.skip_address(),
                // SQLAlchemy appends the statement and its parameters.
                b'[' if self.text[self.at..].starts_with("[SQL:") => return,
                _ => self.at += 1,
            }
        }
    }

    fn before(&self) -> u8 {
        self.at.checked_sub(1).map_or(b'\n', |at| self.text.as_bytes()[at])
    }

    fn position(&self, from: usize, stops: impl Fn(u8) -> bool) -> usize {
        self.text.as_bytes()[from..].iter().position(|byte| stops(*byte)).map_or(self.text.len(), |at| from + at)
    }

    fn skip_to(&mut self, at: usize) {
        (self.at, self.follows_gap) = (at, true);
    }

    fn word(&mut self) {
        let end = self.position(self.at, |byte| !is_word_byte(byte));
        let (text, rest) = (&self.text[self.at..end], &self.text[end..]);
        if matches!((text, rest.as_bytes()), (_, [b':', b'/', b'/', ..] | [b'@', ..]) | ("arn", [b':', ..])) {
            return self.skip_address();
        }
        self.words.push(Word { text, before: self.before(), rest, follows_gap: self.follows_gap });
        (self.at, self.follows_gap) = (end, false);
    }

    fn skip_address(&mut self) {
        self.skip_to(self.position(self.at + 1, |byte| byte.is_ascii_whitespace() || b"\"',)]".contains(&byte)));
    }

    /// Skips the lines of a stack frame, in which names and source code mislead.
    fn line(&mut self) {
        let line = &self.text[self.at + 1..];
        let line_end = |scanner: &Self| scanner.position(scanner.at + 1, |byte| byte == b'\n');
        if line.starts_with("  File \"") {
            self.skip_to(line_end(self));
            while self.text[self.at..].starts_with("\n    ") {
                self.skip_to(line_end(self));
            }
        } else if line.starts_with([' ', '\t']) && line.trim_start_matches([' ', '\t']).starts_with("at ") {
            self.skip_to(line_end(self));
        } else {
            self.at += 1;
        }
    }

    fn quote(&mut self, kind: usize) {
        let bytes = self.text.as_bytes();
        // Python prints bytes as `b'…'`.
        if self.before() == b'b' && self.words.last().is_some_and(|word| word.text == "b") {
            self.words.pop();
        } else if !b" \n\t([{=:,".contains(&self.before()) {
            self.at += 1;
            return;
        }
        let opens = !bytes.get(self.at + 1).is_some_and(|next| b",)".contains(next));
        let closes = |at: &usize| {
            bytes[*at] == bytes[self.at]
                && bytes[at - 1] != b'\\'
                && !bytes.get(at + 1).copied().is_some_and(is_word_byte)
        };
        if opens && !self.unclosed[kind] {
            match (self.at + 1..bytes.len()).find(closes) {
                Some(end) if !self.is_report(end) => return self.skip_to(end + 1),
                Some(_) => {}
                None => self.unclosed[kind] = true,
            }
        }
        self.at += 1;
    }

    /// Whether the quotation from here to `end` is part of the error itself.
    fn is_report(&self, end: usize) -> bool {
        let (quoted, after) = (&self.text[self.at + 1..end], &self.text[end + 1..]);
        let mark = self.text[..self.at].trim_end_matches('b').trim_ascii_end().as_bytes().last().copied();
        let previous = self.words.last().filter(|_| !self.follows_gap);
        if after.starts_with(':') && matches!(mark, Some(b'{' | b',')) {
            let key = Word { text: quoted, before: b'"', rest: after, follows_gap: false };
            return key.ends_with_any(REPORTS) || key.ends_with_any(REPORT_KEYS) || quoted.starts_with("retry");
        }
        match mark {
            // `Error("reset")` and `(104, 'Connection reset')` are how Rust and Python print nested errors.
            Some(b'(') => true,
            Some(b',') => quoted.contains(' ') || previous.is_some_and(Word::is_number),
            Some(b':' | b'=') => {
                previous.is_some_and(|word| word.ends_with_any(REPORTS) || word.ends_with_any(REPORT_KEYS))
            }
            _ => previous.is_some_and(|word| word.is_any(REPORTS)),
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    const WORD_BYTES: [bool; 256] = {
        let mut table = [true; 256];
        let mut byte = 0_u8;
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    WORD_BYTES[usize::from(byte)]
}

/// Adds the words of a name or phrase: `HTTPTimedOut`, `http_timed_out` and `http timed out` are the same three.
pub(crate) fn split_name<'a>(name: &'a str, words: &mut Vec<&'a str>) {
    let bytes = name.as_bytes();
    let mut start = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        if byte.is_ascii_lowercase() {
            continue;
        }
        let is_separator = byte == b'_' || !is_word_byte(byte);
        let is_hump = byte.is_ascii_uppercase()
            && at > start
            && (!bytes[at - 1].is_ascii_uppercase() || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase));
        if is_separator || is_hump {
            words.extend((start < at).then(|| &name[start..at]));
            start = at + usize::from(is_separator);
        }
    }
    words.extend((start < name.len()).then(|| &name[start..]));
}
