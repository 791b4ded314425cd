//! Reads codes, statuses and waits out of an error's text.
//!
//! Most runtimes report only a type and a message, so the rest has to be found in the words.

mod codes;
mod retry_after;
mod status;
pub(crate) mod words;

use std::cell::OnceCell;

use backstop_policy::{Failure, Millis, type_names};

use words::Word;

pub(crate) struct Signals<'a> {
    failure: &'a Failure,
    own_words: OnceCell<Vec<Word<'a>>>,
    cause_words: OnceCell<Vec<Word<'a>>>,
}

impl<'a> Signals<'a> {
    pub(crate) fn of(failure: &'a Failure) -> Self {
        Self { failure, own_words: OnceCell::new(), cause_words: OnceCell::new() }
    }

    pub(crate) fn failure(&self) -> &'a Failure {
        self.failure
    }

    /// Offers each code until one passes. Many SDKs name the type after the code, so bare types count.
    pub(crate) fn any_code(&self, passes: &mut dyn FnMut(&str) -> bool) -> bool {
        let own = match &self.failure.code {
            Some(code) => passes(code),
            None => codes::any(self.own_words(), passes),
        };
        own || self.failure.types().filter_map(|name| type_names(name).last()).any(&mut *passes)
            || codes::any(self.cause_words(), passes)
    }

    /// Offers each HTTP status, as in `503`, and its family, as in `5xx`, until one passes.
    pub(crate) fn any_status(&self, passes: &mut dyn FnMut(&str) -> bool) -> bool {
        let mut offer = |status: u16| {
            let digits = [status / 100 % 10, status / 10 % 10, status % 10].map(|digit| b'0' + digit as u8);
            [digits, [digits[0], b'x', b'x']].iter().any(|text| str::from_utf8(text).is_ok_and(&mut *passes))
        };
        match self.failure.status {
            Some(status) => offer(status),
            None => status::all(self.own_words()).chain(status::all(self.cause_words())).any(offer),
        }
    }

    /// The types, code and messages as plain words. An empty word stands where no phrase may cross.
    pub(crate) fn prose(&self) -> Vec<&str> {
        let mut prose = Vec::with_capacity(16 + 2 * self.own_words().len());
        for name in self.failure.types().map(telling_part).chain(self.failure.code.as_deref()) {
            words::split_name(name, &mut prose);
            prose.push("");
        }
        for word in self.own_words().iter().chain(self.cause_words()) {
            if word.follows_gap {
                prose.push("");
            }
            // `timeout=5` is a setting, not an event.
            if !word.rest.starts_with('=') {
                words::split_name(word.text, &mut prose);
            }
        }
        prose
    }

    pub(crate) fn retry_after(&self) -> Option<Millis> {
        self.failure.retry_after.or_else(|| {
            let mentioned = self.failure.texts().any(retry_after::may_be_in);
            mentioned.then(|| retry_after::find(self.own_words()).or_else(|| retry_after::find(self.cause_words())))?
        })
    }

    fn own_words(&self) -> &[Word<'a>] {
        self.own_words.get_or_init(|| words::of([self.failure.message.as_str()]))
    }

    fn cause_words(&self) -> &[Word<'a>] {
        self.cause_words.get_or_init(|| words::of(self.failure.texts().skip(1)))
    }
}

/// A type's package says where it is kept, not what went wrong, unless its own name says nothing, as in `csv.Error`.
fn telling_part(qualified: &str) -> &str {
    let own_name = type_names(qualified).last().unwrap_or(qualified);
    let says_nothing = ["Error", "Exception"].iter().any(|bare| own_name.eq_ignore_ascii_case(bare));
    if says_nothing { qualified } else { own_name }
}
