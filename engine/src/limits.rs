//! What a kind of queue can carry and do. Each broker gives its own figures.

use std::time::Duration;

use crate::text::queue_allows;
use crate::{AttributeValue, Content};

/// What a kind of queue can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Largest message, counting its attributes.
    pub message_bytes: usize,
    /// Most attributes on a message.
    pub attributes: usize,
    /// Most entries in one call.
    pub batch_entries: usize,
    /// Most message bytes in one call.
    pub batch_bytes: usize,
    /// Longest that one receive can keep a message hidden.
    pub hide: Duration,
    /// Longest delay on a send.
    pub delay: Duration,
    /// Most copies made of one message.
    pub copies: u32,
    /// Largest context that can go with a message.
    pub context_bytes: usize,
    /// Whether it takes only [plain](Content::is_plain) messages, in the characters and names that every broker allows.
    pub plain_only: bool,
}

impl Limits {
    /// No limit on anything.
    pub const NONE: Self = Self {
        message_bytes: usize::MAX,
        attributes: usize::MAX,
        batch_entries: usize::MAX,
        batch_bytes: usize::MAX,
        hide: Duration::MAX,
        delay: Duration::MAX,
        copies: u32::MAX,
        context_bytes: usize::MAX,
        plain_only: false,
    };

    /// Says why a queue with these limits would refuse `content`.
    pub fn check(&self, content: &Content) -> Result<(), String> {
        if content.size() > self.message_bytes {
            return Err(format!("it has {} bytes and the limit is {}", content.size(), self.message_bytes));
        }
        if content.attributes.len() > self.attributes {
            return Err(format!("it has {} attributes and the limit is {}", content.attributes.len(), self.attributes));
        }
        if !self.plain_only {
            return Ok(());
        }
        if !content.is_plain() {
            return Err("it is not UTF-8 text, or has a key, properties, nulls or repeated attributes".into());
        }
        if content.body.is_empty() {
            return Err("the body is empty".into());
        }
        check_text(&content.body).map_err(|fault| format!("the body {fault}"))?;
        if let Some(group) = &content.group
            && !((1..=128).contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(format!("the group {group:?} is not 1 to 128 ASCII letters, digits or punctuation marks"));
        }
        content.attributes.iter().try_for_each(|(name, attribute)| {
            check_attribute(name, attribute).map_err(|fault| format!("the attribute {name:?} {fault}"))
        })
    }
}

fn check_text(text: &str) -> Result<(), String> {
    match text.chars().find(|&c| !queue_allows(c)) {
        Some(c) => Err(format!("holds U+{:04X}, which SQS does not allow", u32::from(c))),
        None => Ok(()),
    }
}

pub(crate) fn check_attribute(name: &str, attribute: &crate::Attribute) -> Result<(), String> {
    let well_formed =
        |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    let reserved = |(first, _): (&str, &str)| ["aws", "amazon"].iter().any(|word| first.eq_ignore_ascii_case(word));
    if name.len() > 256 || !name.split('.').all(well_formed) || name.split_once('.').is_some_and(reserved) {
        return Err(
            "needs a name of letters, digits, _, - and inner dots that does not start with AWS. or Amazon.".into()
        );
    }
    if attribute.as_bytes().is_empty() {
        return Err("is empty".into());
    }
    match (attribute.data_type.split('.').next(), &attribute.value) {
        (Some("String" | "Number"), AttributeValue::Text(text)) => check_text(text),
        (Some("Binary"), AttributeValue::Binary(_)) => Ok(()),
        _ => Err(format!("has a value that does not suit the type {:?}", attribute.data_type)),
    }
}
