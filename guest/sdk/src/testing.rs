//! Builds inputs for a policy, so that plain `cargo test` can run it natively.

use serde_json::json;

use crate::extras::STACK;
use crate::{
    Action, Attribute, AttributeValue, Cause, Class, Context, DeadLetter, Failure, History, Message, Millis, Policy,
    Stage, Verdict,
};

/// A failed message. Set the public fields for anything that has no method.
#[derive(Clone, Debug)]
pub struct Case {
    /// What went wrong.
    pub failure: Failure,
    /// The message: by default `{}`, on a queue named `orders`.
    pub message: Message,
    /// Its past: by default, a first attempt.
    pub history: History,
}

impl Case {
    /// A handler's first failure, with this error.
    pub fn new(error_type: &str, message: &str) -> Self {
        Self {
            failure: Failure {
                error_type: error_type.into(),
                message: message.into(),
                code: None,
                status: None,
                causes: Vec::new(),
                stage: Stage::Handle,
                retry_after: None,
                stated_class: None,
            },
            message: Message {
                id: "message-1".into(),
                source: "arn:aws:sqs:us-east-1:123456789012:orders".into(),
                body: b"{}".into(),
                attributes: Vec::new(),
                group: None,
            },
            history: History {
                attempts: 1,
                quick_retries: 0,
                can_retry_now: true,
                age: 0,
                failing_for: 0,
                receives_left: None,
                redrives: 0,
                extras: None,
            },
        }
    }

    /// Sets the error's code.
    pub fn code(mut self, code: &str) -> Self {
        self.failure.code = Some(code.into());
        self
    }

    /// Sets the error's HTTP status.
    pub fn status(mut self, status: u16) -> Self {
        self.failure.status = Some(status);
        self
    }

    /// Sets where the work stopped.
    pub fn stage(mut self, stage: Stage) -> Self {
        self.failure.stage = stage;
        self
    }

    /// Adds a cause beneath the others.
    pub fn cause(mut self, error_type: &str, message: &str) -> Self {
        self.failure.causes.push(Cause { error_type: error_type.into(), message: message.into() });
        self
    }

    /// Sets the error's stack trace.
    pub fn stack(mut self, stack: &str) -> Self {
        self.history.extras.get_or_insert_default().insert(0, (STACK.into(), stack.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.message.body = body.into();
        self
    }

    /// Adds a `String` attribute.
    pub fn attribute(mut self, name: &str, value: &str) -> Self {
        let value = AttributeValue::Text(value.into());
        self.message.attributes.push(Attribute { name: name.into(), data_type: "String".into(), value });
        self
    }

    /// Sets which attempt just failed, from 1.
    pub fn attempt(mut self, attempt: u32) -> Self {
        self.history.attempts = attempt;
        self
    }

    /// Asks a policy. `None` means that the stock rules would decide.
    pub fn classify<P: Policy>(&self) -> Option<Verdict> {
        P::classify(&self.failure, &self.message, &self.history)
    }

    /// The actions that a policy takes while the same failure repeats, up to the first that ends it or the 100th.
    pub fn schedule<P: Policy>(&self) -> Vec<Action> {
        let mut case = self.clone();
        let mut actions = Vec::new();
        while let Some(Verdict { action, .. }) = case.classify::<P>().filter(|_| actions.len() < 100) {
            actions.push(action);
            match action {
                Action::RetryNow => case.history.quick_retries += 1,
                Action::RetryAfter(delay) => case.wait(delay),
                Action::Park | Action::Discard => break,
            }
        }
        actions
    }

    fn wait(&mut self, delay: Millis) {
        let history = &mut self.history;
        history.attempts += 1;
        history.quick_retries = 0;
        history.age = history.age.saturating_add(delay);
        history.failing_for = history.failing_for.saturating_add(delay);
    }

    /// The dead letter that this failure leaves when a rule parks it.
    pub fn parked(self, rule: &str, class: Class) -> DeadLetter {
        let context = Context {
            failure: Some(self.failure),
            class,
            rule: rule.into(),
            reason: if class == Class::Permanent { "permanent" } else { "exhausted" }.into(),
            attempts: self.history.attempts,
            first_failure_at: None,
            last_failure_at: None,
            consumer_version: String::new(),
            policy_version: String::new(),
        };
        let History { age, redrives, extras, .. } = self.history;
        DeadLetter { message: self.message, context: Some(context), age, redrives, extras }
    }
}

/// `payload` as SNS delivers it to a queue without raw delivery.
pub fn sns(payload: &str) -> String {
    json!({"Type": "Notification", "TopicArn": "arn:aws:sns:us-east-1:123456789012:orders", "Message": payload})
        .to_string()
}

/// The JSON text `detail` as EventBridge delivers it.
pub fn eventbridge(source: &str, detail_type: &str, detail: &str) -> String {
    format!(r#"{{"version":"0","source":{},"detail-type":{},"detail":{detail}}}"#, json!(source), json!(detail_type))
}

/// S3's notification of a new object. `key` is URL-encoded, as S3 sends it.
pub fn s3(bucket: &str, key: &str) -> String {
    let entity = json!({"bucket": {"name": bucket}, "object": {"key": key}});
    json!({"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": entity}]}).to_string()
}
