//! A runtime that is started again whenever it dies or is abandoned.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::WrapError;
use super::api::{self, ERROR_BODY, ERROR_TYPE, REQUEST_ID};
use super::errors::Errors;
use super::family::Family;
use super::instance::Instance;
use super::listener::{Ask, Exchange};
use super::upstream::Upstream;

/// What a runtime made of an event.
#[derive(Debug, Default)]
pub(super) struct Answer {
    /// Whether it posted an error, and not a response.
    pub(super) failed: bool,
    /// The headers that it posted.
    pub(super) headers: HeaderMap,
    /// The response or the error report, byte for byte.
    pub(super) body: Bytes,
    pub(super) errors: Errors,
}

pub(super) struct Runtime {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    upstream: Option<Upstream>,
    instance: Mutex<Option<Instance>>,
    /// The latest processes, which signals must reach while the instance is locked.
    family: parking_lot::Mutex<Option<Family>>,
}

/// Kills a runtime that is left in the middle of an event, so that its work stops.
struct Busy<'a> {
    instance: MappedMutexGuard<'a, Instance>,
    finished: bool,
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        if !self.finished {
            self.instance.kill();
        }
    }
}

impl Runtime {
    pub(super) fn new(command: impl Fn() -> Command + Send + Sync + 'static, upstream: Option<Upstream>) -> Self {
        Self { command: Box::new(command), upstream, instance: Mutex::default(), family: Default::default() }
    }

    /// Sends `signal` to its latest process and to whatever that started. Gives the process, if there is one.
    pub(super) fn signal(&self, signal: Signal) -> Option<Pid> {
        let family = self.family.lock().clone()?;
        family.signal(signal);
        Some(family.head)
    }

    /// Kills its latest process and whatever that started.
    pub(super) fn kill(&self) {
        if let Some(family) = &*self.family.lock() {
            family.kill();
        }
    }

    /// Waits until a process asks for an event. It fails only if a new one cannot get that far.
    /// If the wait is given up, the process carries on starting.
    pub(super) async fn ready(&self) -> Result<(), WrapError> {
        self.ready_instance().await.map(drop)
    }

    async fn ready_instance(&self) -> Result<MappedMutexGuard<'_, Instance>, WrapError> {
        let mut slot = self.instance.lock().await;
        loop {
            let instance = match &mut *slot {
                Some(instance) => instance,
                empty => {
                    let restarted = self.family.lock().is_some();
                    let started = Instance::start((self.command)(), self.upstream.clone(), restarted);
                    let instance = empty.insert(started.await?);
                    *self.family.lock() = Some(instance.family.clone());
                    instance
                }
            };
            let Err(problem) = instance.ready().await else { break };
            if slot.take().is_some_and(|ended| !ended.initialised) {
                return Err(problem);
            }
            tracing::warn!(event = "runtime_restarted", %problem, "starting the runtime again");
        }
        Ok(MutexGuard::map(slot, |slot| slot.as_mut().expect("it is ready")))
    }

    async fn hand_over(&self, headers: &HeaderMap, payload: Bytes) -> Result<(Busy<'_>, Exchange), WrapError> {
        let mut busy = Busy { instance: self.ready_instance().await?, finished: false };
        let reply = busy.instance.invoke(api::text(headers, REQUEST_ID), api::event(headers.clone(), payload)).await?;
        Ok((busy, reply))
    }

    /// Has it handle an event, and keeps the answer from Lambda.
    pub(super) async fn call(&self, headers: &HeaderMap, payload: Bytes) -> Result<Answer, WrapError> {
        let (mut busy, Exchange { ask, request, answer }) = self.hand_over(headers, payload).await?;
        let (head, body) = request.into_parts();
        let Ok(body) = body.collect().await else { return Err(busy.instance.end().await) };
        let notes = busy.instance.take_notes();
        answer.send(api::accepted()).ok();
        busy.finished = true;
        let (failed, body) = match body.trailers().filter(|trailers| trailers.contains_key(ERROR_TYPE)) {
            // This is how a streamed response fails once it has begun.
            Some(trailers) => {
                (true, BASE64_STANDARD.decode(api::text(trailers, ERROR_BODY)).unwrap_or_default().into())
            }
            None => (matches!(ask, Ask::Reply { failed: true, .. }), body.to_bytes()),
        };
        let errors = Errors::new(failed.then_some(&body), notes);
        Ok(Answer { failed, headers: head.headers, body, errors })
    }

    /// Has it handle an event, and sends its answer on to Lambda as it comes.
    pub(super) async fn pass(&self, headers: &HeaderMap, payload: Bytes, lambda: &Upstream) -> Result<(), WrapError> {
        let (mut busy, Exchange { request, answer, .. }) = self.hand_over(headers, payload).await?;
        answer.send(lambda.forward(request).await?).ok();
        busy.finished = true;
        Ok(())
    }
}
