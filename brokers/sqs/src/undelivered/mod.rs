//! Dead letters that EventBridge, SNS and Lambda make of what they could not deliver.

mod attributes;
mod invocation_record;
mod way_back;

use backstop_engine::{Attribute, Attributes, Content, Context, Failure, Message, Reason, State};
use serde::Deserialize;
use serde_json::value::RawValue;

/// What an AWS service says of a message that it gave up on. Any producer can write the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undelivered {
    /// Who gave up.
    pub maker: Maker,
    /// The ARN of the rule, schedule, topic or function, or else the service's name.
    pub source: String,
    /// The ARN of what it was to reach, if the letter says.
    pub target: Option<String>,
    /// What went wrong.
    pub failure: Failure,
    /// How often it was tried, if the letter says.
    pub attempts: Option<u32>,
    /// The message without the service's report.
    pub payload: Content,
}

/// A way in which AWS makes dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    /// The dead-letter queue of a rule's target.
    EventBridgeRule,
    /// That of a schedule.
    Scheduler {
        /// Whether the body was cut to fit.
        is_truncated: bool,
    },
    /// That of a subscription.
    Sns,
    /// That of a function's asynchronous invocations.
    LambdaDeadLetters,
    /// The failure destination of a function's asynchronous invocations.
    LambdaDestination,
    /// The failure destination of a mapping on Kinesis, DynamoDB or Kafka. Its letters hold no records.
    LambdaStream,
}

impl Maker {
    /// The service's name.
    pub fn service(self) -> &'static str {
        match self {
            Self::EventBridgeRule => "EventBridge",
            Self::Scheduler { .. } => "EventBridge Scheduler",
            Self::Sns => "SNS",
            Self::LambdaDeadLetters | Self::LambdaDestination | Self::LambdaStream => "Lambda",
        }
    }
}

impl Undelivered {
    /// The report in a letter that has been opened, if that is why the letter is here.
    pub fn behind(letter: &Message) -> Option<Self> {
        let context = letter.context.as_deref().filter(|context| context.reason == Some(Reason::Other))?;
        let report = Self::read(letter.content())?;
        (letter.delivery.moved_from.is_none() && context.source == report.source).then_some(report)
    }

    fn read(content: &Content) -> Option<Self> {
        let envelope = Envelope::of(content);
        let direct = || attributes::read(content, envelope.as_ref().and_then(|envelope| envelope.topic.as_deref()));
        direct().or_else(|| invocation_record::read(content)).or_else(|| {
            // Lambda can report to a topic or a bus, which then passes the report on.
            let inner = envelope?.contents()?;
            attributes::from_lambda(&inner).or_else(|| invocation_record::read(&inner))
        })
    }

    fn into_context(self, letter: &Message) -> Context {
        let mut context = Context {
            state: State::Dead,
            id: letter.delivery.id.clone(),
            source: self.source,
            at: letter.delivery.sent_at,
            reason: Some(Reason::Other),
            error: Some(self.failure.tidied()),
            attempts: self.attempts.unwrap_or(0),
            ..Context::default()
        };
        context.strike_credentials();
        context
    }
}

/// Gives a letter the context that its report amounts to. Its body and attributes stay as they are.
pub(crate) fn explain(mut letter: Message) -> Message {
    // If Backstop or a queue put it here, any report in it is of an earlier failure.
    if letter.context.is_none() && letter.delivery.moved_from.is_none() {
        letter.context = Undelivered::read(letter.content()).map(|report| report.into_context(&letter).into());
    }
    letter
}

/// An SNS notification or an EventBridge event.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "TopicArn")]
    topic: Option<String>,
    #[serde(rename = "Message")]
    message: Option<String>,
    #[serde(rename = "MessageAttributes", default)]
    attributes: std::collections::BTreeMap<String, SnsAttribute>,
    #[serde(borrow)]
    detail: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SnsAttribute {
    value: String,
}

impl<'a> Envelope<'a> {
    fn of(content: &'a Content) -> Option<Self> {
        serde_json::from_str(content.body.as_text()?).ok()
    }

    fn contents(self) -> Option<Content> {
        let body = self.topic.and(self.message).or_else(|| Some(self.detail?.get().to_owned()))?;
        let attributes = self.attributes.into_iter().map(|(name, sent)| (name, Attribute::text(sent.value)));
        Some(Content { attributes: attributes.collect::<Attributes>(), ..Content::new(body) })
    }
}

/// `text`, if it can be an ARN. Cures quote these, and journals keep them.
fn arn(text: &str) -> Option<String> {
    const LONGEST_ARN: usize = 512;
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ":/_-.$".contains(c));
    (text.starts_with("arn:") && text.len() <= LONGEST_ARN && is_plain).then(|| text.to_owned())
}
