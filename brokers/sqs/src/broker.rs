//! Amazon SQS as a [`Broker`].

use backstop_aws::aws_error;
use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry, MessageSystemAttributeName,
    QueueAttributeName,
};
use backstop_engine::{Delivery, Limits, Message, Outgoing, QueueInfo, Timestamp};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::LIMITS;
use crate::convert::{self, entries, numbered, seconds};
use backstop_aws::Aws;
use backstop_driver::{Broker, Clock, Entries, Error, Hide, Receive, Result, Sink, Source};

/// Amazon SQS. A queue is named by its ARN, its URL or its name.
#[derive(Debug)]
pub struct Sqs {
    aws: Aws,
    /// By region; None is the configured one.
    clients: Mutex<HashMap<Option<String>, Client>>,
    urls: Mutex<HashMap<String, Arc<OnceCell<String>>>>,
}

impl Sqs {
    /// Makes no client and no call until it is used.
    pub fn new(aws: Aws) -> Self {
        Self { aws, clients: Mutex::default(), urls: Mutex::default() }
    }

    /// A client for the region of `queue`, and its URL, for calls beyond [`Broker`].
    pub async fn locate(&self, queue: &str) -> Result<(Client, String)> {
        if queue.is_empty() {
            return Err(Error::NotFound("the queue is not known: the event has no eventSourceARN".into()));
        }
        let client = self.client(convert::region_of(queue)).await?;
        if queue.contains("://") {
            return Ok((client, queue.to_owned()));
        }
        let url = self.urls.lock().entry(queue.to_owned()).or_default().clone();
        let url = url.get_or_try_init(|| look_up_url(&client, queue)).await?.clone();
        Ok((client, url))
    }

    async fn client(&self, region: Option<&str>) -> Result<Client> {
        let config = self.aws.config().await;
        if region.is_none() && config.region().is_none() {
            return Err(Error::Invalid(
                "no AWS region is set; set AWS_REGION, or name the queue by its ARN or URL".into(),
            ));
        }
        let mut clients = self.clients.lock();
        let client = clients.entry(region.map(Into::into)).or_insert_with(|| {
            let mut builder = aws_sdk_sqs::config::Builder::from(config);
            if let Some(region) = region {
                builder = builder.region(aws_config::Region::new(region.to_owned()));
            }
            Client::from_conf(builder.build())
        });
        Ok(client.clone())
    }
}

async fn look_up_url(client: &Client, queue: &str) -> Result<String> {
    let request = match queue.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "sqs", _, account, name] => {
            client.get_queue_url().queue_name(name).queue_owner_aws_account_id(account)
        }
        _ => client.get_queue_url().queue_name(queue),
    };
    let found = request.send().await.map_err(|error| aws_error("sqs:GetQueueUrl", queue, &error))?;
    found.queue_url.ok_or_else(|| Error::Unavailable(format!("sqs:GetQueueUrl gave no URL for {queue}")))
}

#[async_trait]
impl Sink for Sqs {
    fn limits(&self) -> Limits {
        LIMITS
    }

    fn needs_groups(&self) -> bool {
        true
    }

    async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        let (client, url) = self.locate(queue).await?;
        let request = client.get_queue_attributes().queue_url(&url).attribute_names(QueueAttributeName::All);
        let answer = request.send().await.map_err(|error| aws_error("sqs:GetQueueAttributes", queue, &error))?;
        let info = convert::queue_info(queue, &answer.attributes.unwrap_or_default())?;
        // Later calls name it by its ARN, and need not look for its URL again.
        self.urls.lock().entry(info.id.clone()).or_insert_with(|| OnceCell::from(url).into());
        Ok(info)
    }

    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        const ACTION: &str = "sqs:SendMessage";
        if !messages.iter().all(|message| message.content.is_plain()) {
            return Err(Error::Invalid(format!(
                "{queue} carries only text, with no key, nulls or repeated attributes"
            )));
        }
        let (client, url) = self.locate(queue).await?;
        let request = client.send_message_batch().queue_url(url).set_entries(numbered(messages, convert::send_entry)?);
        let answer = request.send().await.map_err(|error| aws_error(ACTION, queue, &error))?;
        Ok(entries(ACTION, queue, messages.len(), answer.successful().iter().map(|entry| entry.id()), answer.failed()))
    }
}

#[async_trait]
impl Source for Sqs {
    async fn receive(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        let (client, url) = self.locate(queue).await?;
        let request = client
            .receive_message()
            .queue_url(url)
            .max_number_of_messages(how.max.min(LIMITS.batch_entries) as i32)
            .wait_time_seconds(seconds(how.wait))
            .visibility_timeout(seconds(how.visibility))
            .message_attribute_names("All")
            .message_system_attribute_names(MessageSystemAttributeName::All);
        let answer = request.send().await.map_err(|error| aws_error("sqs:ReceiveMessage", queue, &error))?;
        let now: Timestamp = Clock::default().now();
        Ok(answer.messages.into_iter().flatten().map(|message| convert::delivery(message, now)).collect())
    }

    async fn hide(&self, queue: &str, changes: &[&Hide]) -> Result<Entries> {
        const ACTION: &str = "sqs:ChangeMessageVisibility";
        let (client, url) = self.locate(queue).await?;
        let parts = numbered(changes, |id, change| {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(id).receipt_handle(&change.receipt);
            entry.visibility_timeout(seconds(change.duration)).build()
        })?;
        let answer = client.change_message_visibility_batch().queue_url(url).set_entries(parts).send().await;
        let answer = answer.map_err(|error| aws_error(ACTION, queue, &error))?;
        Ok(entries(ACTION, queue, changes.len(), answer.successful().iter().map(|entry| entry.id()), answer.failed()))
    }

    async fn delete(&self, queue: &str, receipts: &[&String]) -> Result<Entries> {
        const ACTION: &str = "sqs:DeleteMessage";
        let (client, url) = self.locate(queue).await?;
        let parts = numbered(receipts, |id, receipt| {
            DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(receipt).build()
        })?;
        let answer = client.delete_message_batch().queue_url(url).set_entries(parts).send().await;
        let answer = answer.map_err(|error| aws_error(ACTION, queue, &error))?;
        Ok(entries(ACTION, queue, receipts.len(), answer.successful().iter().map(|entry| entry.id()), answer.failed()))
    }
}

#[async_trait]
impl Broker for Sqs {
    fn open_dead_letter(&self, queue: Arc<str>, delivery: Delivery) -> Message {
        crate::undelivered::explain(Message::open(queue, delivery))
    }

    async fn source_of(&self, claim: &str, dead_letters: &QueueInfo) -> Result<Result<QueueInfo, String>> {
        crate::source_of(self, claim, dead_letters).await
    }

    async fn sources(&self, queue: &str) -> Result<Vec<String>> {
        let (client, url) = self.locate(queue).await?;
        // Without a page size SQS gives no next token.
        let pages = client.list_dead_letter_source_queues().queue_url(url).into_paginator().page_size(1000);
        let urls = pages.items().send().try_collect().await;
        urls.map_err(|error| aws_error("sqs:ListDeadLetterSourceQueues", queue, &error))
    }
}
