//! SQS's operations on queues.

use std::collections::BTreeMap;

use backstop_driver::{Result, Sink};
use backstop_sim::QueueSpec;
use serde_json::{Value, json};

use super::{Service, queue_url, text, texts, unsupported};

impl Service {
    pub(super) async fn answer_on_queues(&self, operation: &str, input: &Value, endpoint: &str) -> Result<Value> {
        let urls = |keep: &dyn Fn(&QueueSpec) -> bool| -> Vec<String> {
            self.sqs.specs().iter().filter(|spec| keep(spec)).map(|spec| queue_url(endpoint, &spec.name)).collect()
        };
        let spec = || self.sqs.spec(text(input, "QueueUrl")?);
        Ok(match operation {
            "GetQueueUrl" => {
                json!({ "QueueUrl": queue_url(endpoint, &self.sqs.spec(text(input, "QueueName")?)?.name) })
            }
            "GetQueueAttributes" => json!({ "Attributes": self.attributes(input).await? }),
            "ListQueues" => {
                let prefix = input["QueueNamePrefix"].as_str().unwrap_or_default();
                json!({ "QueueUrls": urls(&|spec| spec.name.starts_with(prefix)) })
            }
            "ListDeadLetterSourceQueues" => {
                let arn = spec()?.arn();
                json!({ "queueUrls": urls(&|spec| spec.redrive.as_ref().is_some_and(|policy| policy.target == arn)) })
            }
            "ListQueueTags" | "TagQueue" | "UntagQueue" => {
                let mut state = self.state.lock();
                let tags = state.tags.entry(spec()?.name).or_default();
                let added = input["Tags"].as_object().into_iter().flatten();
                tags.extend(added.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))));
                tags.retain(|key, _| !texts(input, "TagKeys").contains(&key.as_str()));
                if tags.is_empty() { json!({}) } else { json!({ "Tags": tags }) }
            }
            _ => return Err(unsupported(operation)),
        })
    }

    async fn attributes(&self, input: &Value) -> Result<BTreeMap<String, String>> {
        let queue = text(input, "QueueUrl")?;
        let info = self.sqs.describe(queue).await?;
        let spec = self.sqs.spec(queue)?;
        let redrive = info.dead_letters.zip(info.max_receives).map(|(target, max_receives)| {
            json!({ "deadLetterTargetArn": target, "maxReceiveCount": max_receives }).to_string()
        });
        let modelled = [
            ("QueueArn", Some(info.id)),
            ("ApproximateNumberOfMessages", Some(info.depth.visible.to_string())),
            ("ApproximateNumberOfMessagesNotVisible", Some(info.depth.hidden.to_string())),
            ("ApproximateNumberOfMessagesDelayed", Some("0".into())),
            ("VisibilityTimeout", Some(spec.visibility.as_secs().to_string())),
            ("MessageRetentionPeriod", Some(spec.retention.as_secs().to_string())),
            ("DelaySeconds", Some(spec.delay.as_secs().to_string())),
            ("MaximumMessageSize", Some(spec.message_bytes.to_string())),
            ("ReceiveMessageWaitTimeSeconds", Some("0".into())),
            ("RedrivePolicy", redrive),
            ("FifoQueue", info.fifo.then(|| "true".into())),
            ("ContentBasedDeduplication", info.fifo.then(|| spec.content_deduplication.to_string())),
        ];
        let mut attributes: BTreeMap<String, String> =
            modelled.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        attributes.extend(self.state.lock().attributes.get(&spec.name).cloned().unwrap_or_default());
        let asked = texts(input, "AttributeNames");
        attributes.retain(|name, _| asked.contains(&"All") || asked.contains(&name.as_str()));
        Ok(attributes)
    }
}
