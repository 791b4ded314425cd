//! What failures have in common when a person would call them the same failure.

mod place;
mod validation;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::redact::Mask;
use crate::text::shorten;
use crate::{Content, Failure};

const LONGEST_ERROR: usize = 300;

/// A failure's type, its place in the code and its masked text. It holds nothing of the message, so
/// it is fit for a log or an alarm.
///
/// ```
/// # use backstop_engine::{Content, Failure, Cause};
/// let cause = |name: &str| {
///     let failure = Failure::new("LookupError", format!("{name} has no account"));
///     Cause::of(&failure, &Content::new(format!(r#"{{"customer": "{name}"}}"#)))
/// };
/// assert_eq!(cause("Ada Smith").error, "LookupError: # has no account");
/// assert_eq!(cause("Ada Smith").id(), cause("Bo").id());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cause {
    /// The type, any code and status, and the text, as in `HTTPError (503): no answer for order #`.
    pub error: String,
    /// The innermost frame of the user's own code, as in `orders.py:charge`, or nothing. It has no
    /// line number, so that it outlasts a deploy.
    pub place: String,
}

/// Names a [`Cause`], alike in every process. It prints as eight hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CauseId(u32);

impl Cause {
    /// The cause of a failure of the message with this content. It reads the whole message.
    pub fn of(failure: &Failure, content: &Content) -> Self {
        Self::masked_by(failure, &Mask::new(content))
    }

    /// Like [`of`](Self::of), for a caller that already has the message's mask.
    pub fn masked_by(failure: &Failure, mask: &Mask<'_>) -> Self {
        let mut error = mask.label(&failure.error_type);
        let (code, status) = (failure.code.as_deref().map(|code| mask.label(code)), failure.status);
        for detail in code.into_iter().chain(status.map(|status| status.to_string())) {
            error.extend([" (", &detail, ")"]);
        }
        // An error that only gathers others may have no text of its own.
        let mut texts = std::iter::once(&failure.message).chain(failure.causes.iter().map(|inner| &inner.message));
        if let Some(text) = texts.find(|text| !text.trim().is_empty()) {
            error.extend([if error.is_empty() { "" } else { ": " }, &mask.error_text(text)]);
        }
        shorten(&mut error, LONGEST_ERROR);
        Self { error, place: place::of(&failure.stack, mask) }
    }

    /// Its id.
    pub fn id(&self) -> CauseId {
        CauseId(fingerprint(&[&self.error, &self.place]))
    }
}

impl Mask<'_> {
    /// Like [`text`](Self::text), but a report from pydantic or zod becomes the list of its fields.
    pub fn error_text(&self, text: &str) -> String {
        validation::summary(text, self).unwrap_or_else(|| self.text(text))
    }

    /// A copy of `failure` that is fit for a log. It has no stack.
    pub fn failure(&self, failure: &Failure) -> Failure {
        let mut masked = failure.clone();
        masked.stack.clear();
        masked.error_type = self.label(&failure.error_type);
        masked.message = self.error_text(&failure.message);
        masked.code = failure.code.as_deref().map(|code| self.label(code));
        for inner in &mut masked.causes {
            inner.error_type = self.label(&inner.error_type);
            inner.message = self.error_text(&inner.message);
        }
        masked
    }
}

/// FNV-1a. The standard library's hash may change from one release to the next.
fn fingerprint(parts: &[&str]) -> u32 {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    bytes.fold(0x811C_9DC5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.place {
            "" => f.write_str(&self.error),
            place => write!(f, "{}, in {place}", self.error),
        }
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}
