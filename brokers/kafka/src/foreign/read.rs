//! Turns another tool's headers into a context, leaving the record as its producer wrote it.

use std::borrow::Cow;
use std::sync::Arc;

use backstop_engine::text::shorten;
use backstop_engine::{
    Attribute, Attributes, Context, Delivery, Failure, LogPosition, Message, Reason, State, Timestamp,
};

use super::java_trace::failure_in;
use super::tools::{ADDED_HEADERS, Numbers, TOOLS, Tool};
use crate::topic_name::is_topic_name;

const LONGEST_CONSUMER: usize = 300;

/// Opens a record of a dead-letter topic, whoever wrote it.
pub(crate) fn open_letter(queue: Arc<str>, mut delivery: Delivery) -> Message {
    remove_added_headers(&mut delivery.content.attributes);
    let mut letter = Message::open(queue, delivery);
    if letter.context.as_ref().is_some_and(|context| context.state == State::Dead) {
        return letter;
    }
    // A record may have failed in several tools. The last of them put it here.
    let headers = &letter.delivery.content.attributes;
    let Some(tool) = headers.keys().filter_map(|name| TOOLS.iter().find(|tool| tool.topic == name)).last() else {
        return letter;
    };
    letter.context = Some(Facts { tool, headers }.context(&letter).into());
    letter.delivery.content.attributes.retain(|name, _| !tool.prefixes.iter().any(|prefix| name.starts_with(prefix)));
    letter
}

/// Takes off what [`HeaderStyle`](super::HeaderStyle) put on, and none of the producer's own.
fn remove_added_headers(headers: &mut Attributes) {
    let last = headers.iter().next_back().filter(|(name, _)| *name == ADDED_HEADERS);
    let Some(added) = last.and_then(|(_, count)| str::from_utf8(count.as_bytes()).ok()?.parse::<usize>().ok()) else {
        return;
    };
    let Some(own) = (headers.len() - 1).checked_sub(added) else { return };
    let mut places = 0..;
    headers.retain(|_, _| places.next() < Some(own));
}

struct Facts<'a> {
    tool: &'a Tool,
    headers: &'a Attributes,
}

impl Facts<'_> {
    /// A letter that was replayed before keeps its id and its count of redrives.
    fn context(&self, letter: &Message) -> Context {
        let source = self.origin(self.tool.topic).map(text).filter(|topic| is_topic_name(topic));
        let position = source.as_deref().and_then(|topic| self.position(topic));
        let sent_at = self.tool.timestamp.and_then(|name| self.number(name)?.try_into().ok());
        let earlier = letter.context.as_deref().cloned().unwrap_or_else(|| Context {
            id: match &position {
                Some(LogPosition { topic, partition, offset }) => format!("{topic}:{partition}:{offset}"),
                None => letter.delivery.id.clone(),
            },
            sent_at: sent_at.map(Timestamp::from_millis),
            ..Context::default()
        });
        let mut context = Context {
            state: State::Dead,
            source: source.unwrap_or_default().into(),
            at: letter.delivery.sent_at,
            reason: Some(Reason::Other),
            error: self.failure().map(Failure::tidied),
            consumer: self.consumer(),
            position: earlier.position.clone().or(position),
            ..earlier
        };
        context.strike_credentials();
        context
    }

    fn position(&self, topic: &str) -> Option<LogPosition> {
        let partition = self.number(self.tool.partition)?.try_into().ok()?;
        Some(LogPosition { topic: topic.into(), partition, offset: self.number(self.tool.offset)? })
    }

    fn consumer(&self) -> String {
        let mut consumer = match self.tool.consumer.and_then(|name| self.origin(name)) {
            Some(name) => format!("{} ({})", text(name), self.tool.name),
            None => self.tool.name.into(),
        };
        shorten(&mut consumer, LONGEST_CONSUMER);
        consumer
    }

    /// The stack trace has the whole chain, but a tool may be told to leave it out.
    fn failure(&self) -> Option<Failure> {
        self.latest(self.tool.stack).and_then(|stack| failure_in(&stack)).or_else(|| {
            let class = self.tool.cause.and_then(|name| self.latest(name)).or(self.latest(self.tool.exception))?;
            Some(Failure::new(class, self.latest(self.tool.message).unwrap_or_default()))
        })
    }

    /// Spring names exceptions differently when it was the key that would not deserialise.
    fn latest(&self, name: &str) -> Option<Cow<'_, str>> {
        self.headers.get(name).or_else(|| self.headers.get(&name.replacen("exception-", "key-exception-", 1))).map(text)
    }

    /// Spring adds an origin at each retry topic, and the first is the source.
    fn origin(&self, name: &str) -> Option<&Attribute> {
        self.headers.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    fn number(&self, name: &str) -> Option<i64> {
        let value = self.origin(name)?;
        match (self.tool.numbers, value.as_bytes()) {
            (Numbers::Decimal, _) => text(value).parse().ok(),
            (Numbers::BigEndian, &[a, b, c, d]) => Some(i32::from_be_bytes([a, b, c, d]).into()),
            (Numbers::BigEndian, bytes) => Some(i64::from_be_bytes(bytes.try_into().ok()?)),
        }
    }
}

fn text(value: &Attribute) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

#[cfg(test)]
mod tests {
    use backstop_engine::Content;

    use super::*;

    fn open(headers: &[(&str, &[u8])]) -> Message {
        let mut content = Content::new("{}");
        headers.iter().for_each(|(name, value)| content.attributes.push(name.to_string(), Attribute::binary(*value)));
        open_letter("orders-dlt".into(), Delivery { id: "orders-dlt:0:7".into(), content, ..Delivery::default() })
    }

    #[test]
    fn malformed_headers_leave_a_letter_with_no_source() {
        let letter = open(&[
            ("kafka_dlt-original-topic", b"orders@billing"),
            ("kafka_dlt-original-offset", b"\x01"),
            ("kafka_dlt-key-exception-fqcn", b"shop.BadKey"),
            (ADDED_HEADERS, b"99"),
        ]);
        let context = letter.context.as_deref().unwrap();
        assert_eq!((&*context.id, &*context.source, &context.position), ("orders-dlt:0:7", "", &None));
        assert_eq!(context.error.as_ref().unwrap().error_type, "shop.BadKey");
        assert_eq!(Vec::from_iter(letter.content().attributes.keys()), [ADDED_HEADERS]);
    }

    #[test]
    fn the_last_tool_explains_a_letter_and_loses_only_its_own_headers() {
        let letter = open(&[("kafka_dlt-original-topic", b"orders"), ("__connect.errors.topic", b"orders-dlt")]);
        assert_eq!(letter.context.as_ref().unwrap().source, "orders-dlt");
        assert_eq!(Vec::from_iter(letter.content().attributes.keys()), ["kafka_dlt-original-topic"]);
    }
}
