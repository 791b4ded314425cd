//! Requests: their limits, their faults and their record.

use std::time::Duration;

use async_trait::async_trait;
use backstop_driver::{Broker, Entries, Error, Hide, Receive, Result, Sink, Source};
use backstop_engine::{Delivery, Limits, Outgoing, QueueInfo};
use tokio::time::{Instant, sleep, timeout_at};

use super::account::Account;
use super::queue::invalid;
use super::spec::{QueueSpec, name_of};
use super::{Call, Fault, Op, Request, Sqs};

const LONGEST_POLL: Duration = Duration::from_secs(20);

#[async_trait]
impl Sink for Sqs {
    fn limits(&self) -> Limits {
        backstop_sqs::LIMITS
    }

    fn needs_groups(&self) -> bool {
        true
    }

    async fn describe(&self, queue: &str) -> Result<QueueInfo> {
        let fault = self.begin(Op::Describe, queue, || Request::Describe).await?;
        let info = self.account().queue(queue).map(|queue| queue.info());
        self.end(fault, info).await
    }

    async fn send(&self, queue: &str, messages: &[&Outgoing]) -> Result<Entries> {
        Ok(self.send_for_ids(queue, messages).await?.into_iter().map(|entry| entry.map(drop)).collect())
    }
}

#[async_trait]
impl Source for Sqs {
    async fn receive(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        let fault = self.begin(Op::Receive, queue, || Request::Receive(how)).await?;
        self.end(fault, self.poll(queue, how).await).await
    }

    async fn hide(&self, queue: &str, changes: &[&Hide]) -> Result<Entries> {
        let fault = self.begin(Op::Hide, queue, || Request::Hide(owned(changes))).await?;
        let entries = self.batch(queue, changes, &fault, |account, change| {
            let now = account.now;
            account.queue(queue)?.hide(change, now)
        });
        self.end(fault, entries).await
    }

    async fn delete(&self, queue: &str, receipts: &[&String]) -> Result<Entries> {
        let fault = self.begin(Op::Delete, queue, || Request::Delete(owned(receipts))).await?;
        let entries = self.batch(queue, receipts, &fault, |account, receipt| match account.queue(queue)? {
            queue if fault == Some(Fault::Resurrect) && !queue.spec.is_fifo() => Ok(()),
            queue => queue.delete(receipt),
        });
        self.end(fault, entries).await
    }
}

#[async_trait]
impl Broker for Sqs {
    async fn sources(&self, queue: &str) -> Result<Vec<String>> {
        let arn = self.spec(queue)?.arn();
        let uses_it = |spec: &QueueSpec| spec.redrive.as_ref().is_some_and(|policy| policy.target == arn);
        Ok(self.specs().into_iter().filter(uses_it).map(|spec| spec.arn()).collect())
    }

    async fn source_of(&self, claim: &str, dead_letters: &QueueInfo) -> Result<Result<QueueInfo, String>> {
        backstop_sqs::source_of(self, claim, dead_letters).await
    }
}

fn owned<T: Clone>(entries: &[&T]) -> Vec<T> {
    entries.iter().copied().cloned().collect()
}

impl Sqs {
    /// [`Broker::send`], answering with each message's id.
    pub async fn send_for_ids(&self, queue: &str, messages: &[&Outgoing]) -> Result<Vec<Result<String>>> {
        let fault = self.begin(Op::Send, queue, || Request::Send(owned(messages))).await?;
        let bytes: usize = messages.iter().map(|message| message.content.size()).sum();
        let entries = if bytes > backstop_sqs::LIMITS.batch_bytes {
            Err(Error::Invalid(format!("AWS.SimpleQueueService.BatchRequestTooLong: it has {bytes} bytes")))
        } else {
            self.batch(queue, messages, &fault, |account, message| account.send(queue, message.clone()))
        };
        self.end(fault, entries).await
    }

    async fn poll(&self, queue: &str, how: Receive) -> Result<Vec<Delivery>> {
        if !(1..=backstop_sqs::LIMITS.batch_entries).contains(&how.max) || how.wait > LONGEST_POLL {
            return Err(invalid("a receive takes 1 to 10 messages and waits up to 20 seconds"));
        }
        if how.visibility > backstop_sqs::LIMITS.hide {
            return Err(invalid("VisibilityTimeout must be from 0 to 43200"));
        }
        let deadline = Instant::now() + how.wait;
        loop {
            let deliveries = self.account().receive(queue, how.max, Some(how.visibility))?;
            if !deliveries.is_empty() || how.wait.is_zero() || timeout_at(deadline, self.ready(queue)).await.is_err() {
                return Ok(deliveries);
            }
        }
    }

    fn batch<T, U>(
        &self,
        queue: &str,
        entries: &[&T],
        fault: &Option<Fault>,
        apply: impl Fn(&mut Account, &T) -> Result<U>,
    ) -> Result<Vec<Result<U>>> {
        let refuse = |code| Err(Error::Invalid(format!("AWS.SimpleQueueService.{code}: a batch has 1 to 10 entries")));
        if entries.is_empty() {
            return refuse("EmptyBatchRequest");
        }
        if entries.len() > backstop_sqs::LIMITS.batch_entries {
            return refuse("TooManyEntriesInBatchRequest");
        }
        let mut account = self.account();
        account.queue(queue)?;
        let answer = |(place, entry): (usize, &&T)| match fault {
            Some(Fault::FailEntries(places, error)) if places.contains(&place) => Err(error.clone()),
            _ => apply(&mut account, entry).inspect_err(|error| self.note_refusal(error)),
        };
        let answers = entries.iter().enumerate().map(answer).collect();
        self.0.changed.notify_waiters();
        Ok(answers)
    }

    /// Records a call and applies the faults that strike before it takes effect.
    async fn begin(&self, op: Op, queue: &str, request: impl Fn() -> Request) -> Result<Option<Fault>> {
        let call = || Call { op, queue: name_of(queue).into(), at: self.0.clock.now(), request: request() };
        let latency = {
            let mut wire = self.0.wire.lock();
            wire.counts.add(op);
            if !wire.unlogged {
                wire.calls.push(call());
            }
            wire.latency
        };
        let fault = self.0.faults.lock().as_mut().and_then(|choose| choose(&call()));
        if !latency.is_zero() {
            sleep(latency).await;
        }
        match fault {
            Some(Fault::Refuse(error)) => return Err(error),
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Slow(wait)) => sleep(wait).await,
            _ => {}
        }
        Ok(fault)
    }

    /// Applies the faults that strike after a call has taken effect.
    async fn end<T>(&self, fault: Option<Fault>, answer: Result<T>) -> Result<T> {
        let answer = answer.inspect_err(|error| self.note_refusal(error));
        match fault {
            Some(Fault::DropAnswer) => Err(Error::Unavailable("InternalError: the answer was lost".into())),
            Some(Fault::HangAfter) => std::future::pending().await,
            _ => answer,
        }
    }

    fn note_refusal(&self, error: &Error) {
        let mut wire = self.0.wire.lock();
        if !wire.unlogged {
            wire.refusals.push(error.to_string());
        }
    }
}
