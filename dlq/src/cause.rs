//! The cause of a dead letter, with what Backstop made of it.

use backstop_engine::{Cause, Class, Reason};
use serde::Serialize;

use crate::Letter;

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
            letter.error().map(|failure| Cause::of(failure, letter.content())).unwrap_or_default();
        Self { class: letter.class(), rule: letter.rule().to_owned(), reason: letter.reason(), error, place }
    }

    /// Eight hexadecimal digits by which a [`Filter`](crate::Filter) can choose it. Logs give the same.
    pub fn id(&self) -> String {
        // Letters with no error differ only in why they are here.
        let error = if self.error.is_empty() { self.reason.map_or("", Reason::as_str) } else { &self.error };
        Cause { error: error.to_owned(), place: self.place.clone() }.id().to_string()
    }
}
