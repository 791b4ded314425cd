//! Lambda's operations on functions and tags, and what AWS does across accounts and regions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Error, Result};
use hyper::Method;
use serde_json::{Value, json};

use super::{Front, Service, header};
use crate::server::Request;
use crate::{Function, Reply};

#[derive(Default)]
pub(super) struct Functions {
    configuration: Option<Value>,
    instance: Option<Arc<Function>>,
    /// By the mapping's ARN, as it comes in the path.
    mapping_tags: BTreeMap<String, BTreeMap<String, Value>>,
    unlisted_queues: BTreeSet<String>,
    regions: BTreeSet<String>,
}

impl Front {
    /// Makes `GetFunctionConfiguration` give this answer for any function, and `Invoke` reach `instance`.
    pub fn deploy(&self, configuration: Value, instance: Option<Arc<Function>>) {
        let functions = &mut self.service.state.lock().functions;
        (functions.configuration, functions.instance) = (Some(configuration), instance);
    }

    /// Denies `GetQueueUrl` on the queue of this name as SQS can, by saying that it does not exist.
    pub fn hide_url_of(&self, name: &str) {
        self.service.state.lock().functions.unlisted_queues.insert(name.into());
    }

    /// Takes every tag off every queue, as a deployment that did not set them does.
    pub fn untag_queues(&self) {
        self.service.state.lock().tags.clear();
    }

    /// The regions for which requests have been signed.
    pub fn regions(&self) -> Vec<String> {
        self.service.state.lock().functions.regions.iter().cloned().collect()
    }
}

impl Service {
    /// None leaves the request to the other operations.
    pub(super) async fn answer_on_functions(&self, request: &Request, input: &Value) -> Option<Result<Value>> {
        let region = header(request, "authorization").split('/').nth(2);
        self.state.lock().functions.regions.extend(region.map(Into::into));
        if let Some(name) = input["QueueName"].as_str()
            && self.state.lock().functions.unlisted_queues.contains(name)
        {
            return Some(Err(Error::NotFound("The specified queue does not exist or you do not have access".into())));
        }
        let configuration = self.state.lock().functions.configuration.clone();
        let allow = |action: &str| self.authorize(format!("lambda:{action}"));
        Some(match request.uri().path().split('/').skip(2).collect::<Vec<_>>()[..] {
            ["functions", _, "configuration"] => allow("GetFunctionConfiguration").and(Ok(configuration?)),
            ["functions", _, "concurrency"] => allow("GetFunctionConcurrency").map(|()| json!({})),
            ["functions", _, "invocations"] => match allow("InvokeFunction") {
                Ok(()) => self.invoke(request).await,
                Err(denied) => Err(denied),
            },
            ["tags", arn] => self.answer_on_tags(arn, request, input),
            _ => return None,
        })
    }

    async fn invoke(&self, request: &Request) -> Result<Value> {
        let instance = self.state.lock().functions.instance.clone();
        let instance = instance.ok_or_else(|| Error::NotFound("ResourceNotFoundException: no function".into()))?;
        let payload = request.body().clone();
        let outcome = tokio::task::spawn_blocking(move || instance.invoke(payload, Duration::from_secs(60))).await;
        let outcome = outcome.expect("the invocation does not panic");
        Ok(if let Reply::Response(_) = outcome.reply { outcome.response() } else { outcome.error() })
    }

    fn answer_on_tags(&self, arn: &str, request: &Request, input: &Value) -> Result<Value> {
        self.authorize(match *request.method() {
            Method::GET => "lambda:ListTags".into(),
            Method::POST => "lambda:TagResource".into(),
            _ => "lambda:UntagResource".into(),
        })?;
        let mut state = self.state.lock();
        let tags = state.functions.mapping_tags.entry(arn.into()).or_default();
        tags.extend(input["Tags"].as_object().cloned().into_iter().flatten());
        for (_, key) in form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()) {
            tags.remove(&*key);
        }
        Ok(json!({ "Tags": tags }))
    }
}
