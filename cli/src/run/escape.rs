//! Any bytes, as text that a header or a variable can hold.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');

/// Printable ASCII stays as it is, but for `%` and the space.
pub(super) fn percent_encoded(bytes: &[u8]) -> Cow<'_, str> {
    percent_encode(bytes, ESCAPED).into()
}
