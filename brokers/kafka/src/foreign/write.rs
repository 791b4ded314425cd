//! Puts another tool's headers on Backstop's dead letters, for teams whose tools read those.

use backstop_engine::{Attribute, Attributes, Content, Context, State};

use super::tools::{ADDED_HEADERS, CONNECT, Numbers, SPRING, Tool};

/// Whose headers a dead letter carries beside Backstop's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderStyle {
    /// Those of Spring Kafka's `DeadLetterPublishingRecoverer`.
    Spring,
    /// Those of Kafka Connect.
    Connect,
}

impl HeaderStyle {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "spring" => Some(Self::Spring),
            "connect" => Some(Self::Connect),
            _ => None,
        }
    }

    /// `letter` with these headers too. None if it is no dead letter.
    pub(crate) fn add_to(self, letter: &Content, group: &str) -> Option<Content> {
        let context = Context::take_from(&mut letter.clone()).filter(|context| context.state == State::Dead)?;
        let added = headers(if self == Self::Spring { &SPRING } else { &CONNECT }, &context, group);
        let count = (ADDED_HEADERS.into(), Attribute::text(added.len().to_string()));
        let mut letter = letter.clone();
        added.into_iter().chain([count]).for_each(|(name, value)| letter.attributes.push(name, value));
        Some(letter)
    }
}

fn headers(tool: &Tool, context: &Context, group: &str) -> Attributes {
    let number = |decimal: String, big_endian: &[u8]| match tool.numbers {
        Numbers::Decimal => Attribute::text(decimal),
        Numbers::BigEndian => Attribute::binary(big_endian),
    };
    let mut headers = Attributes::new();
    let mut add = |name: Option<&str>, value| name.map(|name| headers.push(name.into(), value));
    if let Some(place) = &context.position {
        add(Some(tool.topic), Attribute::text(&*place.topic));
        add(Some(tool.partition), number(place.partition.to_string(), &place.partition.to_be_bytes()));
        add(Some(tool.offset), number(place.offset.to_string(), &place.offset.to_be_bytes()));
    }
    if let Some(sent_at) = context.sent_at {
        add(tool.timestamp, Attribute::binary(sent_at.as_millis().to_be_bytes()));
    }
    add(tool.consumer, Attribute::text(group));
    if let Some(error) = &context.error {
        let class = error.full_type.as_ref().unwrap_or(&error.error_type);
        add(Some(tool.exception), Attribute::text(class));
        add(tool.cause, Attribute::text(class));
        add(Some(tool.message), Attribute::text(&error.message));
        add(Some(tool.stack), Attribute::text(format!("{class}: {}\n{}", error.message, error.stack)));
    }
    headers
}

#[cfg(test)]
mod tests {
    use backstop_engine::{CONTEXT_ATTRIBUTE, Delivery, Failure, Limits, LogPosition, Message};

    use super::*;
    use crate::foreign::open_letter;

    fn open(content: Content) -> Message {
        open_letter("dlq".into(), Delivery { content, ..Delivery::default() })
    }

    fn context() -> Context {
        let position = Some(LogPosition { topic: "orders".into(), partition: 3, offset: 258 });
        Context { id: "m".into(), position, error: Some(Failure::new("Declined", "no funds")), ..Context::default() }
    }

    #[test]
    fn the_added_headers_tell_the_same_story_without_the_context() {
        let letter = context().attach_to(&Content::new("{}"), &Limits::NONE).unwrap();
        for style in [HeaderStyle::Spring, HeaderStyle::Connect] {
            let mut styled = style.add_to(&letter, "billing").unwrap();
            styled.attributes.retain(|name, _| name != CONTEXT_ATTRIBUTE && name != ADDED_HEADERS);
            let read = open(styled).context.unwrap();
            assert_eq!((read.position, read.error), (context().position, context().error));
        }
    }

    #[test]
    fn reading_takes_off_the_added_headers_and_leaves_the_producers_own() {
        let mut produced = Content::new("{}");
        produced.attributes.push(SPRING.topic.into(), Attribute::text("upstream"));
        let letter = context().attach_to(&produced, &Limits::NONE).unwrap();
        let read = open(HeaderStyle::Spring.add_to(&letter, "billing").unwrap());
        assert_eq!((read.content(), read.context.as_deref()), (&produced, Some(&context())));
    }
}
