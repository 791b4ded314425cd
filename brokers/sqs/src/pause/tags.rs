//! Where the tags about a mapping are kept.
//!
//! They go on the mapping, which is always in the function's account, under keys that a deployment
//! can be told to leave alone. The queue is their second place, with the mapping's id after each key.
//! Either place is enough.

use crate::{Mapping, Mappings, Sqs};
use backstop_aws::aws_error;
use backstop_driver::{Error, Result};

/// A key, without any mapping's id, and its value.
type Tag = (String, String);

pub(super) struct Tags<'a> {
    pub(super) mappings: &'a Mappings,
    pub(super) sqs: &'a Sqs,
    pub(super) mapping: &'a Mapping,
}

impl Tags<'_> {
    /// The tags of both places, so a key can come twice.
    pub(super) async fn read(&self) -> Result<Vec<Tag>> {
        let (on_mapping, on_queue) = tokio::join!(self.read_mapping(), self.read_queue());
        Ok(from_either(on_mapping, on_queue)?.concat())
    }

    /// Writes to the mapping, or to the queue if the mapping refuses.
    pub(super) async fn write(&self, key: &str, value: &str) -> Result<()> {
        match self.write_mapping(key, value).await {
            Err(refusal) if is_refusal(&refusal) => self.write_queue(key, value).await.map_err(|_| refusal),
            written => written,
        }
    }

    /// For a tag that must outlast a deployment which strips the tags of one of the two.
    pub(super) async fn write_to_both(&self, key: &str, value: &str) -> Result<()> {
        let (on_mapping, on_queue) = tokio::join!(self.write_mapping(key, value), self.write_queue(key, value));
        from_either(on_mapping, on_queue).map(drop)
    }

    pub(super) async fn remove(&self, key: &str) -> Result<()> {
        let on_mapping = async {
            let request = self.mappings.client().await.untag_resource().resource(self.arn()).tag_keys(key);
            request.send().await.map(drop).map_err(|error| aws_error("lambda:UntagResource", &self.arn(), &error))
        };
        let on_queue = async {
            let (client, url) = self.sqs.locate(&self.mapping.queue).await?;
            let untagged = client.untag_queue().queue_url(url).tag_keys(self.queue_key(key)).send().await;
            untagged.map(drop).map_err(|error| aws_error("sqs:UntagQueue", &self.mapping.queue, &error))
        };
        let (on_mapping, on_queue) = tokio::join!(on_mapping, on_queue);
        from_either(on_mapping, on_queue).map(drop)
    }

    async fn read_mapping(&self) -> Result<Vec<Tag>> {
        let listed = self.mappings.client().await.list_tags().resource(self.arn()).send().await;
        let listed = listed.map_err(|error| aws_error("lambda:ListTags", &self.arn(), &error))?;
        Ok(listed.tags.into_iter().flatten().collect())
    }

    async fn read_queue(&self) -> Result<Vec<Tag>> {
        let (client, url) = self.sqs.locate(&self.mapping.queue).await?;
        let listed = client.list_queue_tags().queue_url(url).send().await;
        let listed = listed.map_err(|error| aws_error("sqs:ListQueueTags", &self.mapping.queue, &error))?;
        let ending = self.queue_key("");
        let of_this_mapping = |(key, value): Tag| Some((key.strip_suffix(&ending)?.to_owned(), value));
        Ok(listed.tags.into_iter().flatten().filter_map(of_this_mapping).collect())
    }

    async fn write_mapping(&self, key: &str, value: &str) -> Result<()> {
        let tagged = self.mappings.client().await.tag_resource().resource(self.arn()).tags(key, value).send().await;
        tagged.map(drop).map_err(|error| aws_error("lambda:TagResource", &self.arn(), &error))
    }

    async fn write_queue(&self, key: &str, value: &str) -> Result<()> {
        let (client, url) = self.sqs.locate(&self.mapping.queue).await?;
        let tagged = client.tag_queue().queue_url(url).tags(self.queue_key(key), value).send().await;
        tagged.map(drop).map_err(|error| aws_error("sqs:TagQueue", &self.mapping.queue, &error))
    }

    fn queue_key(&self, key: &str) -> String {
        format!("{key}:{}", self.mapping.uuid)
    }

    /// The mapping's ARN, which begins as its function's does.
    fn arn(&self) -> String {
        let account = self.mapping.function.split(":function:").next().unwrap_or_default();
        format!("{account}:event-source-mapping:{}", self.mapping.uuid)
    }
}

/// Whether asking again would get the same answer.
fn is_refusal(error: &Error) -> bool {
    !matches!(error, Error::Unavailable(_))
}

/// The answers of the two places. One may refuse, as a queue in another account always does.
fn from_either<T>(on_mapping: Result<T>, on_queue: Result<T>) -> Result<Vec<T>> {
    match (on_mapping, on_queue) {
        (Ok(first), Ok(second)) => Ok(vec![first, second]),
        (Ok(only), Err(error)) | (Err(error), Ok(only)) if is_refusal(&error) => Ok(vec![only]),
        (Err(error), _) | (_, Err(error)) => Err(error),
    }
}
