//! The one home of a rule: logs hold no part of a message and no credential, and contexts hold no
//! credential.
//!
//! [`strike_credentials`] is for text that is kept beside its message, such as a dead letter's error.
//! A [`Mask`] is for text that goes to a log. Each takes time in proportion to its input, and
//! neither prepares anything before it is used.

mod common_words;
mod credentials;
mod ids;
mod mask;
mod message_words;
mod patterns;
mod quotes;
mod shapes;

pub use credentials::strike_credentials;
pub use mask::Mask;
pub use patterns::add_patterns;
