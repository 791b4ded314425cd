//! Reports that come as message attributes, beside the body that could not be delivered.

use backstop_engine::{Content, Failure};

use super::{Maker, Undelivered, arn};

/// Lambda's code where the function itself ran and failed.
const INVOKED: u16 = 200;

/// `topic` is the one that the body names, if it is a notification.
pub(super) fn read(content: &Content, topic: Option<&str>) -> Option<Undelivered> {
    // SNS and Lambda use the same names. Only Lambda's code is a number, and its events are never notifications.
    let has_number = content.attributes.get("ErrorCode").is_some_and(|code| code.data_type.starts_with("Number"));
    from_eventbridge(content)
        .or_else(|| if has_number && topic.is_none() { from_lambda(content) } else { from_sns(content, topic) })
}

fn from_eventbridge(content: &Content) -> Option<Undelivered> {
    let (maker, source) = match text(content, "SCHEDULE_ARN") {
        Some(schedule) => {
            let is_truncated =
                text(content, "IS_PAYLOAD_TRUNCATED").is_some_and(|cut| cut.eq_ignore_ascii_case("true"));
            (Maker::Scheduler { is_truncated }, schedule)
        }
        None => (Maker::EventBridgeRule, text(content, "RULE_ARN")?),
    };
    let retries = text(content, "RETRY_ATTEMPTS").and_then(|count| count.parse::<u32>().ok());
    Some(Undelivered {
        maker,
        source: arn(source)?,
        target: text(content, "TARGET_ARN").and_then(arn),
        failure: Failure::new(text(content, "ERROR_CODE")?, text(content, "ERROR_MESSAGE").unwrap_or_default()),
        attempts: retries.map(|retries| retries.saturating_add(1)),
        payload: body_of(content),
    })
}

fn from_sns(content: &Content, topic: Option<&str>) -> Option<Undelivered> {
    let (code, message) = (text(content, "ErrorCode")?, text(content, "ErrorMessage")?);
    // A producer's own error report may well have those two names.
    topic.or(text(content, "RequestID"))?;
    let failure = match code.parse() {
        Ok(status) => Failure { status: Some(status), ..Failure::new("DeliveryError", message) },
        Err(_) => Failure::new(code, message),
    };
    let source = topic.and_then(arn).unwrap_or_else(|| "SNS".into());
    Some(Undelivered {
        maker: Maker::Sns,
        source,
        target: None,
        failure,
        attempts: None,
        payload: without_report(content),
    })
}

pub(super) fn from_lambda(content: &Content) -> Option<Undelivered> {
    text(content, "RequestID")?;
    let message = text(content, "ErrorMessage").unwrap_or_default();
    let failure = match text(content, "ErrorCode")?.parse().ok()? {
        INVOKED => Failure::new("FunctionError", message),
        status => Failure { status: Some(status), ..Failure::new("InvokeError", message) },
    };
    Some(Undelivered {
        maker: Maker::LambdaDeadLetters,
        source: "Lambda".into(),
        target: None,
        failure,
        attempts: None,
        payload: body_of(content),
    })
}

fn text<'a>(content: &'a Content, name: &str) -> Option<&'a str> {
    content.attributes.get(name)?.as_text()
}

fn body_of(content: &Content) -> Content {
    Content { body: content.body.clone(), ..Content::default() }
}

/// Under raw delivery, the publisher's own attributes are here too.
fn without_report(content: &Content) -> Content {
    let mut content = content.clone();
    content.attributes.retain(|name, _| !["ErrorCode", "ErrorMessage"].contains(&name));
    content
}
