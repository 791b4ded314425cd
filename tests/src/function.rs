//! A function's process, run and invoked as Lambda would.

use std::collections::HashSet;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use backstop_engine::Delivery;
use backstop_sim::Sqs;
use bytes::Bytes;
use hyper::HeaderMap;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

#[cfg(target_os = "linux")]
use crate::confine::spawn_confined;
use crate::process::Process;
use crate::runtime_api::{Event, Progress, RuntimeApi};
use crate::server::{Request, Server};
use crate::sqs_event;
use crate::wait::PATIENCE;

/// How an invocation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With a response.
    Response(Bytes),
    /// With an error.
    Error(Bytes),
    /// The runtime reported that it could not start.
    InitError(Bytes),
    /// The deadline passed, and the process was killed.
    TimedOut,
    /// The process ended without a reply.
    Exited(ExitStatus),
}

/// What an invocation did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub reply: Reply,
    /// The headers of the reply.
    pub headers: HeaderMap,
    /// Stdout and stderr since the last invocation ended.
    pub logs: String,
    /// From handing over the event to the reply.
    pub elapsed: Duration,
    /// From handing over the event until the runtime asked for the next.
    pub billed: Duration,
    /// From the start of the process to the reply.
    pub since_start: Duration,
}

impl Outcome {
    /// The response. Panics if there was none.
    #[track_caller]
    pub fn response(&self) -> Value {
        let Reply::Response(body) = &self.reply else { panic!("no response: {self:#?}") };
        serde_json::from_slice(body).expect("a JSON response")
    }

    /// The error, of the invocation or of the start. Panics if there was none.
    #[track_caller]
    pub fn error(&self) -> Value {
        let (Reply::Error(body) | Reply::InitError(body)) = &self.reply else { panic!("no error: {self:#?}") };
        serde_json::from_slice(body).expect("a JSON error")
    }

    /// The ids in the response's `batchItemFailures`. Panics if there was no response, or a malformed one.
    #[track_caller]
    pub fn failed_ids(&self) -> Vec<String> {
        let failures: Option<Vec<Value>> =
            serde_json::from_value(self.response()["batchItemFailures"].clone()).expect("a list of failures");
        let id = |failure: &Value| failure["itemIdentifier"].as_str().expect("an itemIdentifier").to_owned();
        failures.iter().flatten().map(id).collect()
    }

    /// The log lines that are JSON.
    pub fn json_logs(&self) -> Vec<Value> {
        self.logs.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

/// One instance of a function, behind its own Runtime API. Dropping it kills its processes.
pub struct Function {
    process: Mutex<Process>,
    api: Arc<RuntimeApi>,
    events: UnboundedSender<Event>,
    started_at: Instant,
    invoked: AtomicU64,
    freezes: bool,
    /// How many invocations are under way.
    running: Mutex<usize>,
    logs_read: Mutex<u64>,
    _server: Server,
}

impl Function {
    /// The function's name, unless its command sets `AWS_LAMBDA_FUNCTION_NAME`.
    pub const NAME: &str = "consumer";

    /// Starts a [`command`](crate::command), adding those of Lambda's variables that it does not set.
    ///
    /// Its sandbox is as harsh as Lambda's may be. `prctl`, `setpgid`, `setsid`, `memfd_create` and `membarrier`
    /// fail with EPERM, only the temporary folder can be written, and every process is frozen between invocations.
    pub fn start(command: &mut Command) -> Self {
        Self::launch(command, spawn_confined, true)
    }

    /// [`start`](Self::start) with no sandbox and no freezing, whose cost a benchmark would count as the function's.
    pub fn start_unconfined(command: &mut Command) -> Self {
        Self::launch(command, Process::spawn, false)
    }

    fn launch(command: &mut Command, spawn: fn(&mut Command) -> Process, freezes: bool) -> Self {
        let given = |command: &Command, name: &str| {
            command.get_envs().find(|(key, _)| *key == name).and_then(|(_, value)| Some(value?.to_str()?.to_owned()))
        };
        for (name, value) in [
            ("AWS_LAMBDA_FUNCTION_NAME", Self::NAME),
            ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_INITIALIZATION_TYPE", "on-demand"),
            ("AWS_LAMBDA_LOG_GROUP_NAME", "/aws/lambda/consumer"),
            ("AWS_LAMBDA_LOG_STREAM_NAME", "stream"),
        ] {
            if given(command, name).is_none() {
                command.env(name, value);
            }
        }
        let (events, receiver) = unbounded_channel();
        let api = Arc::new(RuntimeApi {
            function: given(command, "AWS_LAMBDA_FUNCTION_NAME").unwrap_or_default(),
            events: receiver.into(),
            invocations: Mutex::default(),
            changed: Default::default(),
        });
        let served = api.clone();
        let server = Server::start(move |request| {
            let api = served.clone();
            async move { api.answer(request).await }
        });
        command.env("AWS_LAMBDA_RUNTIME_API", server.address.to_string());
        let started_at = Instant::now();
        let process = spawn(command).into();
        Self {
            process,
            api,
            events,
            started_at,
            invoked: 0.into(),
            freezes,
            running: 0.into(),
            logs_read: 0.into(),
            _server: server,
        }
    }

    /// Hands over an event, and blocks until the runtime has replied and asked for the next, or has failed to.
    /// `timeout` counts from the handover, so it leaves out the start.
    pub fn invoke(&self, payload: impl Into<Bytes>, timeout: Duration) -> Outcome {
        self.invoke_with_headers(payload, timeout, &[])
    }

    /// [`invoke`](Self::invoke), with headers that add to Lambda's usual ones or replace them.
    pub fn invoke_with_headers(
        &self,
        payload: impl Into<Bytes>,
        timeout: Duration,
        headers: &[(&str, &str)],
    ) -> Outcome {
        let id = format!("10000000-0000-4000-8000-{:012}", self.invoked.fetch_add(1, Ordering::Relaxed));
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let event = Event { id: id.clone(), payload: payload.into(), timeout, headers };
        self.begin_invocation();
        self.events.send(event).expect("the server is running");

        let (progress, failure) = self.wait_for(&id, timeout);
        let now = Instant::now();
        self.end_invocation();
        let (reply, headers, replied_at) = match (progress.reply, failure) {
            (Some((request, at)), _) => {
                let kind = if request.uri().path().ends_with("/error") { Reply::Error } else { Reply::Response };
                (kind(request.body().clone()), request.headers().clone(), at)
            }
            (None, failure) => (failure.unwrap_or(Reply::TimedOut), HeaderMap::new(), now),
        };
        let handed_at = progress.handed_at.unwrap_or(now);
        let mut read = self.logs_read.lock();
        let logs = self.process.lock().output(*read);
        *read += logs.len() as u64;
        Outcome {
            reply,
            headers,
            logs: String::from_utf8_lossy(&logs).into_owned(),
            elapsed: replied_at - handed_at,
            billed: progress.idle_at.unwrap_or(now) - handed_at,
            since_start: replied_at - self.started_at,
        }
    }

    fn begin_invocation(&self) {
        let mut running = self.running.lock();
        *running += 1;
        self.thaw();
    }

    fn end_invocation(&self) {
        let mut running = self.running.lock();
        *running -= 1;
        if self.freezes && *running == 0 {
            self.process.lock().signal_all(Signal::SIGSTOP);
        }
    }

    /// Lets it run until the next invocation ends, as Lambda does before it shuts an instance down.
    pub fn thaw(&self) {
        if self.freezes {
            self.process.lock().signal_all(Signal::SIGCONT);
        }
    }

    fn wait_for(&self, id: &str, timeout: Duration) -> (Progress, Option<Reply>) {
        let start = Instant::now();
        let mut invocations = self.api.invocations.lock();
        let failure = loop {
            let progress = invocations.open.entry(id.into()).or_default();
            if progress.idle_at.is_some() {
                break None;
            }
            if Instant::now() >= progress.handed_at.map_or(start + PATIENCE, |at| at + timeout) {
                self.kill();
                break Some(Reply::TimedOut);
            }
            if let Some(body) = invocations.init_error.as_ref().map(Request::body) {
                break Some(Reply::InitError(body.clone()));
            }
            if let Some(status) = self.process.lock().status() {
                break Some(Reply::Exited(status));
            }
            self.api.changed.wait_for(&mut invocations, Duration::from_millis(10));
        };
        (invocations.open.remove(id).unwrap_or_default(), failure)
    }

    /// Does what a mapping with `ReportBatchItemFailures` does with a batch: invokes the function,
    /// then deletes the messages that a well-formed response does not list.
    pub fn deliver(&self, sqs: &Sqs, queue: &str, batch: &[Delivery], timeout: Duration) -> Outcome {
        let outcome = self.invoke(sqs_event(&sqs.info(queue).id, batch).to_string(), timeout);
        if let Reply::Response(_) = outcome.reply {
            let failed: HashSet<String> = outcome.failed_ids().into_iter().collect();
            let done: Vec<_> = batch.iter().filter(|delivery| !failed.contains(&delivery.id)).collect();
            assert_eq!(done.len() + failed.len(), batch.len(), "the response names an unknown id: {outcome:#?}");
            for delivery in done {
                // Like Lambda's poller, leave the message if its receipt has expired.
                let _ = sqs.remove(queue, &delivery.receipt);
            }
        }
        outcome
    }

    /// All that it has written to stdout and stderr.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&self.process.lock().output(0)).into_owned()
    }

    /// The id of its process, and of that one's process group.
    pub fn pid(&self) -> u32 {
        self.process.lock().id()
    }

    /// Kills it at once, as a crash would.
    pub fn kill(&self) {
        self.process.lock().kill();
    }
}

#[cfg(not(target_os = "linux"))]
fn spawn_confined(_: &mut Command) -> Process {
    panic!("the tests' Lambda needs Linux")
}
