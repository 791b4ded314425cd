//! The cause of a dead letter, with what Backstop made of it.

use std::borrow::Cow;

use backstop_engine::{Cause, Class, Content, Failure, Reason};
use serde::Serialize;

use crate::Letter;

/// An error's text may have been cut short, so a header is known by this many of its first characters.
const TELLING_CHARACTERS: usize = 60;

/// A dead letter's [`Cause`], and the verdict on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct JudgedCause {
    /// The class of the failure.
    pub class: Class,
    /// The rule that decided.
    pub rule: String,
    /// Why Backstop parked it. None if the queue moved it by itself.
    pub reason: Option<Reason>,
    /// Such as `KeyError: no price for #`. Empty if it was never tried.
    pub error: String,
    /// Where in the code it failed, such as `orders.py:charge`, if its stack says.
    pub place: String,
}

impl JudgedCause {
    /// The cause of one dead letter.
    pub fn of(letter: &Letter) -> Self {
        let Cause { error, place } =
            letter.error().map(|failure| Cause::of(failure, &producers_content(letter, failure))).unwrap_or_default();
        Self { class: letter.class(), rule: letter.rule().to_owned(), reason: letter.reason(), error, place }
    }

    /// Eight hexadecimal digits by which a [`Filter`](crate::Filter) can choose it. Logs give the same.
    pub fn id(&self) -> String {
        // Letters with no error differ only in why they are here.
        let error = if self.error.is_empty() { self.reason.map_or("", Reason::as_str) } else { &self.error };
        Cause { error: error.to_owned(), place: self.place.clone() }.id().to_string()
    }
}

/// A cause masks every word of its message. Other tools put the error itself in the message, which would mask all of it.
fn producers_content<'a>(letter: &'a Letter, failure: &Failure) -> Cow<'a, Content> {
    if letter.reason().is_some_and(|reason| reason != Reason::Other) {
        return Cow::Borrowed(letter.content());
    }
    if let Some(report) = letter.undelivered() {
        return Cow::Owned(report.payload);
    }
    let opening = |text: &str| text.lines().next().unwrap_or_default().chars().take(TELLING_CHARACTERS).collect();
    let inner = failure.causes.iter().flat_map(|inner| [&inner.error_type, &inner.message]);
    let parts = [&failure.error_type, &failure.message].into_iter().chain(inner).map(|text| opening(text));
    let parts: Vec<String> = parts.filter(|part: &String| !part.is_empty()).collect();

    let mut content = letter.content().clone();
    content.attributes.retain(|_, header| {
        let value = String::from_utf8_lossy(header.as_bytes());
        !parts.iter().any(|part| value.contains(part))
    });
    Cow::Owned(content)
}
