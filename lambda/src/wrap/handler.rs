//! A runtime, as the driver calls it during one invocation.

use std::sync::Arc;

use async_trait::async_trait;
use backstop_driver::Handler;
use backstop_engine::{Failure, Grouping, Job, Timestamp};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue};
use md5::{Digest, Md5};
use parking_lot::Mutex;

use super::answer::Reading;
use super::api::{self, DEADLINE, REQUEST_ID};
use super::caller::{Called, Caller};
use super::records::Records;
use crate::adapter::{Reply, Unwrapped};

pub(super) struct Wrapped {
    caller: Arc<Caller>,
    grouping: Grouping,
    headers: HeaderMap,
    records: Records,
    calls: Mutex<Calls>,
}

/// What the calls so far would have told Lambda.
#[derive(Default)]
struct Calls {
    started: u32,
    responded: u32,
    unwrapped: Unwrapped,
    /// The response to Lambda's own event, if it was fit to pass on.
    response: Option<Bytes>,
    /// The first error that the runtime reported.
    error: Option<(HeaderMap, Bytes)>,
}

impl Wrapped {
    pub(super) fn new(caller: Arc<Caller>, grouping: Grouping, headers: HeaderMap, records: Records) -> Self {
        Self { caller, grouping, headers, records, calls: Mutex::default() }
    }

    pub(super) fn unwrapped(&self) -> Unwrapped {
        let calls = self.calls.lock();
        Unwrapped { failed: calls.responded < calls.started, ..calls.unwrapped.clone() }
    }

    /// The handler's own response, if it says just what `reply` does.
    pub(super) fn own_response(&self, reply: &Reply) -> Option<Bytes> {
        let calls = self.calls.lock();
        let (ours, theirs) = (&reply.batch_item_failures, &calls.unwrapped.listed);
        let agree = ours.len() == theirs.len() && ours.iter().all(|item| theirs.contains(&item.item_identifier));
        calls.response.clone().filter(|_| agree)
    }

    pub(super) fn own_error(&self) -> Option<(HeaderMap, Bytes)> {
        self.calls.lock().error.take()
    }

    /// The first call keeps Lambda's request id. Handlers name their output after it, so no other may.
    fn headers_of_next_call(&self, stop_time: Timestamp) -> HeaderMap {
        let mut calls = self.calls.lock();
        calls.started += 1;
        let mut headers = self.headers.clone();
        headers.insert(DEADLINE, stop_time.as_millis().into());
        if calls.started > 1 {
            headers.insert(REQUEST_ID, further_id(api::text(&self.headers, REQUEST_ID), calls.started));
        }
        headers
    }

    fn note(&self, called: Called, was_lambdas_event: bool) {
        let mut calls = self.calls.lock();
        match (called.reading, called.answer) {
            (Reading::Listed(list), Ok(answer)) => {
                calls.responded += 1;
                if was_lambdas_event && !list.speaks_to_backstop {
                    calls.response = Some(answer.body);
                }
                calls.unwrapped.listed.extend(list.errors.into_keys());
            }
            (_, Ok(answer)) if answer.failed => drop(calls.error.get_or_insert((answer.headers, answer.body))),
            _ => {}
        }
    }
}

/// A UUID made from Lambda's, and not drawn, since instances restored from a snapshot draw alike.
fn further_id(first: &str, call: u32) -> HeaderValue {
    let id = uuid::Builder::from_md5_bytes(Md5::digest(format!("{first}/{call}")).into()).into_uuid();
    HeaderValue::try_from(id.to_string()).expect("a UUID is plain ASCII")
}

#[async_trait]
impl Handler for Wrapped {
    fn grouping(&self) -> Grouping {
        self.grouping
    }

    fn readiness(&self) -> Option<BoxFuture<'_, bool>> {
        Some(Box::pin(async { self.caller.runtime.ready().await.inspect_err(log_failed_restart).is_ok() }))
    }

    async fn handle(&self, jobs: &[Job], stop_time: Timestamp) -> Vec<Result<(), Failure>> {
        let headers = self.headers_of_next_call(stop_time);
        let ids = jobs.iter().map(|job| job.message.id());
        let called = self.caller.call(&headers, self.records.event(jobs), ids).await;
        let results = called.results(jobs);
        self.note(called, self.records.are_just(jobs));
        results
    }
}

pub(super) fn log_failed_restart(problem: &super::WrapError) {
    tracing::error!(event = "runtime_failed", %problem, "the runtime did not start again, so messages stay untried");
}
