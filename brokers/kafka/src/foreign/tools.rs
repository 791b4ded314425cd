//! What each tool calls each fact, and how it writes numbers.

/// The header that says how many of the headers before it Backstop added in another tool's style.
pub(super) const ADDED_HEADERS: &str = "backstop.added-headers";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbers {
    BigEndian,
    Decimal,
}

/// One family of headers. A fact that the tool does not record has no name.
pub(super) struct Tool {
    pub(super) name: &'static str,
    /// The starts of the names of all the headers that it adds to a failed record.
    pub(super) prefixes: &'static [&'static str],
    pub(super) numbers: Numbers,
    pub(super) topic: &'static str,
    pub(super) partition: &'static str,
    pub(super) offset: &'static str,
    pub(super) timestamp: Option<&'static str>,
    pub(super) consumer: Option<&'static str>,
    pub(super) exception: &'static str,
    /// The exception beneath the tool's own wrapper.
    pub(super) cause: Option<&'static str>,
    pub(super) message: &'static str,
    pub(super) stack: &'static str,
}

pub(super) const SPRING: Tool = Tool {
    name: "Spring Kafka",
    // A replay that kept `retry_topic-attempts` would get no retries.
    prefixes: &["kafka_dlt-", "kafka_original-", "kafka_exception-", "kafka_key-exception-", "retry_topic-"],
    numbers: Numbers::BigEndian,
    topic: "kafka_dlt-original-topic",
    partition: "kafka_dlt-original-partition",
    offset: "kafka_dlt-original-offset",
    timestamp: Some("kafka_dlt-original-timestamp"),
    consumer: Some("kafka_dlt-original-consumer-group"),
    exception: "kafka_dlt-exception-fqcn",
    cause: Some("kafka_dlt-exception-cause-fqcn"),
    message: "kafka_dlt-exception-message",
    stack: "kafka_dlt-exception-stacktrace",
};

const SPRING_RETRY_TOPICS: Tool = Tool {
    topic: "kafka_original-topic",
    partition: "kafka_original-partition",
    offset: "kafka_original-offset",
    timestamp: Some("kafka_original-timestamp"),
    exception: "kafka_exception-fqcn",
    cause: Some("kafka_exception-cause-fqcn"),
    message: "kafka_exception-message",
    stack: "kafka_exception-stacktrace",
    ..SPRING
};

pub(super) const CONNECT: Tool = Tool {
    name: "Kafka Connect",
    prefixes: &["__connect.errors."],
    numbers: Numbers::Decimal,
    topic: "__connect.errors.topic",
    partition: "__connect.errors.partition",
    offset: "__connect.errors.offset",
    timestamp: None,
    consumer: Some("__connect.errors.connector.name"),
    exception: "__connect.errors.exception.class.name",
    cause: None,
    message: "__connect.errors.exception.message",
    stack: "__connect.errors.exception.stacktrace",
};

const STREAMS: Tool = Tool {
    name: "Kafka Streams",
    prefixes: &["__streams.errors."],
    numbers: Numbers::Decimal,
    topic: "__streams.errors.topic",
    partition: "__streams.errors.partition",
    offset: "__streams.errors.offset",
    timestamp: None,
    consumer: None,
    exception: "__streams.errors.exception",
    cause: None,
    message: "__streams.errors.message",
    stack: "__streams.errors.stacktrace",
};

pub(super) const TOOLS: [Tool; 4] = [SPRING, SPRING_RETRY_TOPICS, CONNECT, STREAMS];
