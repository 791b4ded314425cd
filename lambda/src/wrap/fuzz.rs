//! Lets fuzz/ reach the wrapper's private parsers.

use std::sync::Arc;

use backstop_engine::{Job, Message, Timestamp};
use bytes::Bytes;

use super::answer::{self, Reading};
use super::records::Records;
use super::runtime::Answer;
use crate::adapter::Event;

/// Panics unless each record reaches the handler with its id and body, and an error is never a success.
pub fn check(event: &[u8], reply: &[u8]) {
    let parse = |event: &[u8]| match Event::parse(event, Timestamp::default()) {
        Ok(Event::Batches(mut batches)) if batches.len() == 1 => batches.pop(),
        _ => None,
    };
    let Some(batch) = parse(event) else { return };
    let records = Records::new(Bytes::copy_from_slice(event), batch.deliveries.len());
    let job = |(position, delivery)| Job {
        position,
        message: Arc::new(Message::open(batch.queue.clone(), delivery)),
        attempt: 1,
    };
    let jobs: Vec<_> = batch.deliveries.into_iter().enumerate().map(job).collect();
    for job in &jobs {
        let alone = parse(&records.event(std::slice::from_ref(job))).expect("the handler gets an SQS event").deliveries;
        assert_eq!((alone.len(), &*alone[0].id, &*alone[0].content.body), (1, job.message.id(), job.message.body()));
    }
    let ids = || jobs.iter().map(|job| job.message.id());
    let answer = |failed| Ok(Answer { failed, body: Bytes::copy_from_slice(reply), ..Answer::default() });
    if let Reading::Listed(list) = answer::read(&answer(false), ids()) {
        assert!(list.results(ids(), batch.fifo).len() <= jobs.len());
    }
    assert!(matches!(answer::read(&answer(true), ids()), Reading::Failed(_)));
}
