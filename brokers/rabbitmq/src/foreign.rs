//! Why RabbitMQ, MassTransit, NServiceBus or Spring AMQP put a message on a dead-letter queue.

use backstop_engine::{Failure, InnerError, Timestamp};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use lapin::types::FieldTable;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::message::{latest_death, number_in, text_in};

/// What the headers say of a message's last failure. They are untrusted.
#[derive(Debug, Default)]
pub(crate) struct Notice {
    /// Who wrote them.
    pub(crate) author: &'static str,
    pub(crate) failure: Failure,
    /// The queue that it failed on.
    pub(crate) source: Option<String>,
    /// The exchange and routing key by which it reached that queue.
    pub(crate) route: Option<(String, String)>,
    pub(crate) at: Option<Timestamp>,
    pub(crate) attempts: u32,
}

impl Notice {
    /// A library's word goes first, since it names the error.
    pub(crate) fn read(headers: &FieldTable, dead_letter_queue: &str) -> Option<Self> {
        mass_transit(headers, dead_letter_queue)
            .or_else(|| n_service_bus(headers))
            .or_else(|| spring(headers))
            .or_else(|| rabbitmq(headers))
    }
}

/// The failure of a message that was delivered too often.
pub(crate) fn delivery_limit() -> Failure {
    Failure::new("DeliveryLimit", "it was delivered as often as its queue allows, and never acknowledged")
}

fn rabbitmq(headers: &FieldTable) -> Option<Notice> {
    let death = latest_death(headers)?;
    let failure = match text_in(death, "reason")? {
        "rejected" => Failure::new("Rejected", "a consumer rejected it"),
        "expired" => Failure::new("Expired", "it expired on its queue"),
        "maxlen" => Failure::new("QueueFull", "its queue was over its length limit"),
        "delivery_limit" => delivery_limit(),
        other => Failure::new("DeadLettered", other),
    };
    let first_key =
        || Some(death.inner().get("routing-keys")?.as_array()?.as_slice().first()?.as_long_string()?.to_string());
    Some(Notice {
        author: "rabbitmq",
        failure,
        source: owned(death, "queue"),
        route: owned(death, "exchange").zip(first_key()),
        at: number_in(death, "time").and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()).map(Into::into),
        attempts: 0,
    })
}

fn mass_transit(headers: &FieldTable, dead_letter_queue: &str) -> Option<Notice> {
    let text = |name| owned(headers, name).unwrap_or_default();
    let failure = match text_in(headers, "MT-Reason")? {
        "fault" => Failure {
            stack: text("MT-Fault-StackTrace"),
            ..Failure::new(text("MT-Fault-ExceptionType"), text("MT-Fault-Message"))
        },
        _ => Failure::new("Skipped", "no consumer takes this type of message"),
    };
    let addressed = || {
        let address = Url::parse(text_in(headers, "MT-Fault-InputAddress")?).ok()?;
        Some(percent_decode_str(address.path_segments()?.next_back()?).decode_utf8_lossy().into_owned())
    };
    let by_name = || ["_error", "_skipped"].iter().find_map(|end| dead_letter_queue.strip_suffix(end)).map(Into::into);
    Some(Notice {
        author: "masstransit",
        failure,
        source: addressed().or_else(by_name),
        route: None,
        at: text("MT-Fault-Timestamp").parse::<jiff::Timestamp>().ok().map(Into::into),
        attempts: number_in(headers, "MT-Fault-RetryCount").unwrap_or(0_u32).saturating_add(1),
    })
}

fn n_service_bus(headers: &FieldTable) -> Option<Notice> {
    let source = owned(headers, "NServiceBus.FailedQ")?;
    let info = |name| owned(headers, &format!("NServiceBus.ExceptionInfo.{name}"));
    let inner = info("InnerExceptionType").map(|error_type| InnerError { error_type, message: String::new() });
    let failure = Failure {
        stack: info("StackTrace").unwrap_or_default(),
        causes: inner.into_iter().collect(),
        ..Failure::new(info("ExceptionType").unwrap_or_default(), info("Message").unwrap_or_default())
    };
    let time = || {
        let time = DateTime::strptime("%Y-%m-%d %H:%M:%S:%f Z", text_in(headers, "NServiceBus.TimeOfFailure")?).ok()?;
        Offset::UTC.to_timestamp(time).ok()
    };
    Some(Notice {
        author: "nservicebus",
        failure,
        source: Some(source),
        route: None,
        at: time().map(Into::into),
        attempts: number_in(headers, "NServiceBus.Retries").unwrap_or(0_u32).saturating_add(1),
    })
}

/// Spring names no queue, but the default exchange routes by the name of one.
fn spring(headers: &FieldTable) -> Option<Notice> {
    let (message, stack) = (owned(headers, "x-exception-message"), owned(headers, "x-exception-stacktrace"));
    if message.is_none() && stack.is_none() {
        return None;
    }
    let stack = stack.unwrap_or_default();
    let route = owned(headers, "x-original-exchange").zip(owned(headers, "x-original-routingKey"));
    let source = route.as_ref().filter(|(exchange, _)| exchange.is_empty()).map(|(_, queue)| queue.clone());
    let failure = Failure::new(thrown_by_listener(&stack).unwrap_or("Exception"), message.unwrap_or_default());
    Some(Notice { author: "spring-amqp", failure: Failure { stack, ..failure }, source, route, ..Notice::default() })
}

/// The class of the exception that Spring's own wraps.
fn thrown_by_listener(stack: &str) -> Option<&str> {
    let thrown = stack.lines().take(1).chain(stack.lines().filter_map(|line| line.strip_prefix("Caused by: ")));
    thrown.filter_map(|line| line.split(':').next()).find(|class| !class.ends_with("ListenerExecutionFailedException"))
}

fn owned(table: &FieldTable, name: &str) -> Option<String> {
    text_in(table, name).map(Into::into)
}
