//! The strict model of SQS behind AWS's own protocols.

mod functions;
mod lambda;
mod messages;
mod queues;
mod quota;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_config::SdkConfig;
use backstop_aws::Aws;
use backstop_driver::{Error, Result};
use backstop_sim::Sqs;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::commands::ACCOUNT;
use crate::server::{Request, Response, Server, json_response};
use crate::{NoRoute, aws_config};
pub use lambda::Mapping;
use quota::Quota;

/// An AWS endpoint on loopback that serves SQS from a model, and Lambda's event source mappings.
pub struct Front {
    service: Arc<Service>,
    endpoint: String,
    pub(crate) server: Server,
}

#[derive(Default)]
struct Service {
    sqs: Sqs,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    actions: Vec<String>,
    denied: BTreeSet<String>,
    mappings: Vec<Mapping>,
    table: Option<table::Table>,
    functions: functions::Functions,
    control_plane: Quota,
    /// By queue name.
    tags: BTreeMap<String, BTreeMap<String, String>>,
    attributes: BTreeMap<String, BTreeMap<String, String>>,
}

impl Default for Front {
    /// On a new model, with no queues.
    fn default() -> Self {
        Self::start(&Sqs::default())
    }
}

impl Front {
    /// The requests a second that Lambda's control plane takes from all callers together.
    pub const CONTROL_PLANE_RATE: usize = 15;

    /// Serves `sqs`, whose faults, latency and counts apply to these requests too.
    pub fn start(sqs: &Sqs) -> Self {
        let service = Arc::new(Service { sqs: sqs.clone(), ..Service::default() });
        let served = service.clone();
        let server = Server::start(move |request| {
            let service = served.clone();
            async move { service.answer(request).await }
        });
        Self { service, endpoint: format!("http://{}", server.address), server }
    }

    /// The model.
    pub fn sqs(&self) -> &Sqs {
        &self.service.sqs
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Configuration for SDK clients in this process.
    pub fn config(&self) -> SdkConfig {
        aws_config(&self.endpoint)
    }

    /// The same, for Backstop's own clients.
    pub fn aws(&self) -> Aws {
        Aws::from_config(self.config())
    }

    /// A queue's URL.
    pub fn url(&self, queue: &str) -> String {
        queue_url(&self.endpoint, &self.name(queue))
    }

    /// Adds an event source mapping. There are none at first.
    pub fn map(&self, mapping: Mapping) {
        self.service.state.lock().mappings.push(mapping);
    }

    /// The mappings as they are now.
    pub fn mappings(&self) -> Vec<Mapping> {
        self.service.state.lock().mappings.clone()
    }

    /// Turns `ReportBatchItemFailures` on or off on every mapping.
    pub fn set_reports_failures(&self, on: bool) {
        self.service.state.lock().mappings.iter_mut().for_each(|mapping| mapping.reports_failures = on);
    }

    /// Changes the control plane's rate, by the model's clock, from [`CONTROL_PLANE_RATE`](Self::CONTROL_PLANE_RATE).
    /// At 0 every request is throttled.
    pub fn limit_control_plane(&self, per_second: usize) {
        self.service.state.lock().control_plane.per_second = per_second;
    }

    /// How many requests the control plane has had, whether it served, throttled or denied them.
    pub fn control_plane_requests(&self) -> usize {
        self.service.state.lock().actions.iter().filter(|action| action.starts_with("lambda:")).count()
    }

    /// Variables with which a command finds SQS here, and every other service `elsewhere`.
    pub fn sqs_only<'a>(&'a self, elsewhere: &'a NoRoute) -> [(&'static str, &'a str); 2] {
        [("AWS_ENDPOINT_URL", elsewhere.endpoint()), ("AWS_ENDPOINT_URL_SQS", self.endpoint())]
    }

    /// Serves a state table, under any name. There is none at first.
    pub fn create_table(&self) {
        self.service.state.lock().table = Some(table::Table::default());
    }

    /// Tags a queue.
    pub fn tag(&self, queue: &str, key: &str, value: &str) {
        self.service.state.lock().tags.entry(self.name(queue)).or_default().insert(key.into(), value.into());
    }

    /// Makes `GetQueueAttributes` report this value, in place of the model's if it has one.
    pub fn set_attribute(&self, queue: &str, name: &str, value: &str) {
        self.service.state.lock().attributes.entry(self.name(queue)).or_default().insert(name.into(), value.into());
    }

    /// Denies an IAM action, such as `sqs:SendMessage`, or with `*` all of them.
    pub fn deny(&self, action: &str) {
        self.service.state.lock().denied.insert(action.into());
    }

    /// Undoes [`deny`](Self::deny).
    pub fn allow(&self, action: &str) {
        self.service.state.lock().denied.remove(action);
    }

    /// The IAM action of every request so far, in order. One that is not served here is `service:METHOD path`.
    pub fn actions(&self) -> Vec<String> {
        self.service.state.lock().actions.clone()
    }

    fn name(&self, queue: &str) -> String {
        self.sqs().spec(queue).expect("the queue exists").name
    }
}

fn queue_url(endpoint: &str, name: &str) -> String {
    format!("{endpoint}/{ACCOUNT}/{name}")
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Service {
    async fn answer(&self, request: Request) -> Response {
        match self.route(&request).await {
            Ok(body) => json_response(200, &[], &body),
            Err(error) => {
                let (status, code, message) = explain(&error);
                let shape = match code.trim_start_matches("AWS.SimpleQueueService.") {
                    "NonExistentQueue" => "QueueDoesNotExist",
                    shape => shape,
                };
                let legacy = format!("{code};{}", if status < 500 { "Sender" } else { "Receiver" });
                let headers = [("x-amzn-query-error", legacy.as_str()), ("x-amzn-errortype", shape)];
                json_response(status, &headers, &json!({ "__type": shape, "message": message }))
            }
        }
    }

    async fn route(&self, request: &Request) -> Result<Value> {
        let input = serde_json::from_slice(request.body()).unwrap_or(Value::Null);
        if let Some(answer) = self.answer_on_functions(request, &input).await {
            return answer;
        }
        let target = header(request, "x-amz-target");
        if let Some(operation) = target.strip_prefix("AmazonSQS.") {
            self.authorize(format!("sqs:{}", operation.trim_end_matches("Batch")))?;
            let endpoint = format!("http://{}", header(request, "host"));
            return match messages::answer(&self.sqs, operation, &input).await {
                Some(answer) => answer,
                None => self.answer_on_queues(operation, &input, &endpoint).await,
            };
        }
        if let Some(operation) = lambda::operation(request) {
            self.authorize(format!("lambda:{operation}"))?;
            let mut state = self.state.lock();
            if !state.control_plane.admit(self.sqs.clock().now()) {
                return Err(Error::Unavailable("TooManyRequestsException: Rate exceeded".into()));
            }
            return lambda::answer(&mut state.mappings, request, &input);
        }
        // The fourth part of a signature's scope names the service.
        let service = header(request, "authorization").split('/').nth(3).unwrap_or("unsigned");
        let action = match target.split_once('.') {
            Some((_, operation)) => format!("{service}:{operation}"),
            None => format!("{service}:{} {}", request.method(), request.uri().path()),
        };
        self.authorize(action.clone())?;
        match (action.strip_prefix("dynamodb:"), &mut self.state.lock().table) {
            (Some(operation), Some(table)) => table.answer(operation, &input),
            _ => Err(unsupported(&action)),
        }
    }

    fn authorize(&self, action: String) -> Result<()> {
        let mut state = self.state.lock();
        state.actions.push(action.clone());
        if state.denied.contains(&action) || state.denied.contains("*") {
            let code = if action.starts_with("sqs:") { "AccessDenied" } else { "AccessDeniedException" };
            return Err(Error::Denied(format!("{code}: not authorized to perform: {action}")));
        }
        Ok(())
    }
}

fn unsupported(action: &str) -> Error {
    Error::Invalid(format!("UnsupportedOperation: the stand-in does not serve {action}"))
}

/// The status, code and message for an error. Its text may begin with `Code: `.
fn explain(error: &Error) -> (u16, &str, &str) {
    let (status, usual_code, text) = match error {
        Error::NotFound(text) if text.starts_with("ResourceNotFound") => (404, "ResourceNotFoundException", text),
        Error::NotFound(text) => (400, "AWS.SimpleQueueService.NonExistentQueue", text),
        Error::Denied(text) => (403, "AccessDenied", text),
        Error::Invalid(text) => (400, "InvalidParameterValue", text),
        Error::OverLimit(text) => (403, "OverLimit", text),
        Error::Unavailable(text) if text.starts_with("TooManyRequests") => (429, "TooManyRequestsException", text),
        Error::Unavailable(text) if text.contains("Throttled") => (400, "RequestThrottled", text),
        Error::Unavailable(text) => (500, "InternalError", text),
    };
    let is_code = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'.');
    let (code, message) = text.split_once(": ").filter(|(code, _)| is_code(code)).unwrap_or((usual_code, text));
    (status, code, message)
}

/// A required text parameter.
fn text<'a>(input: &'a Value, name: &str) -> Result<&'a str> {
    input[name].as_str().ok_or_else(|| Error::Invalid(format!("MissingParameter: the request needs {name}")))
}

/// The texts in a list parameter.
fn texts<'a>(input: &'a Value, name: &str) -> Vec<&'a str> {
    input[name].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
