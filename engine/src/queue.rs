//! What the engine needs to know about a queue.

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
    pub hops: u32,
}

impl Limits {
    /// Amazon SQS, read by Lambda, which cuts a chain of sends at about 16.
    pub const SQS: Self = Self {
        message_bytes: 1 << 20,
        attributes: 10,
        batch_entries: 10,
        batch_bytes: 1 << 20,
        hide: Duration::from_hours(12),
        delay: Duration::from_mins(15),
        hops: 12,
    };

    /// Says why a queue with these limits would refuse `content`.
    pub fn check(&self, content: &Content) -> Result<(), String> {
        if content.body.is_empty() {
            return Err("the body is empty".into());
        }
        if content.size() > self.message_bytes {
            return Err(format!("it has {} bytes and the limit is {}", content.size(), self.message_bytes));
        }
        if content.attributes.len() > self.attributes {
            return Err(format!("it has {} attributes and the limit is {}", content.attributes.len(), self.attributes));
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

/// A queue's settings and depth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueInfo {
    /// Its one name in contexts and logs: the ARN on SQS.
    pub id: String,
    /// Whether it keeps order within a group.
    pub fifo: bool,
    /// How long a receive hides a message.
    pub visibility: Duration,
    /// How long after its send a message is deleted. [`Duration::MAX`] if it never is.
    pub retention: Duration,
    /// Its limits.
    pub limits: Limits,
    /// Its dead-letter queue.
    pub redrive: Option<RedrivePolicy>,
    /// Roughly what it held when asked.
    pub depth: Depth,
}

impl QueueInfo {
    /// How long before retention would delete a message its waits end, so that it can be parked or copied.
    pub fn retention_margin(&self) -> Duration {
        (self.retention / 10).min(Duration::from_hours(6)).max(self.visibility * 2).min(self.retention / 2)
    }
}

impl QueueInfo {
    /// How many deliveries a message gets before the queue itself dead-letters it, if it ever does.
    pub fn max_receives(&self) -> Option<u32> {
        self.redrive.as_ref().map(|redrive| redrive.max_receives)
    }

    /// How many more waits a message is sure of, from its receives and, off FIFO, from copies.
    pub fn waits_left(&self, receive_count: u32, hops: u32) -> Option<u32> {
        let max_receives = self.max_receives()?;
        let copies = if self.fifo { 0 } else { self.limits.hops.saturating_sub(hops) };
        // A copy may spend its first receive on coming early.
        Some(max_receives.saturating_sub(receive_count) + copies * max_receives.saturating_sub(1))
    }

    /// The time from a failing message's first receive to its last, without Backstop.
    pub(crate) fn patience(&self) -> Duration {
        self.visibility.saturating_mul(self.max_receives().unwrap_or(0).saturating_sub(1))
    }
}

/// Where a queue moves messages that are received too often.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedrivePolicy {
    /// The id of the dead-letter queue.
    pub target: String,
    /// `maxReceiveCount`: how many deliveries a message gets.
    pub max_receives: u32,
}

/// How many messages a queue holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    /// Ready to be received.
    pub visible: u64,
    /// In flight, backing off or delayed.
    pub hidden: u64,
}

impl Depth {
    /// All of them.
    pub fn total(self) -> u64 {
        self.visible + self.hidden
    }
}
