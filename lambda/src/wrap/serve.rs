//! The wrapper's life on Lambda: start the runtime, serve invocations, and stop.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backstop_driver::{DriverBuilder, vars_from_env};
use backstop_engine::{Arrival, Settings, Timestamp};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Instrument;
use tracing::level_filters::LevelFilter;

use super::answer::Reading;
use super::api::{self, DEADLINE, ERROR_TYPE, FUNCTION_ARN, INVOCATION_ID, REQUEST_ID};
use super::caller::Caller;
use super::handler::{Wrapped, log_failed_restart};
use super::records::Records;
use super::runtime::Runtime;
use super::upstream::Upstream;
use super::{Mode, WrapError};
use crate::adapter::{Adapter, Event, Invocation, InvokeError};
use crate::logging;
use crate::settings::Program;

const MAX_CONCURRENCY: &str = "AWS_LAMBDA_MAX_CONCURRENCY";
const EXEC_WRAPPER: &str = "AWS_LAMBDA_EXEC_WRAPPER";
/// Left for telling Lambda that an invocation is over, however the runtime is doing.
const CLOSING_TIME: Duration = Duration::from_millis(40);
/// With less than this left, starting a process could make the invocation late.
const RESTART_TIME: Duration = Duration::from_millis(300);
/// The most that Lambda gives a sandbox to shut down.
const SHUTDOWN_TIME: Duration = Duration::from_secs(2);

/// Runs `command` as the runtime, behind the Runtime API at `address`, until either of them ends.
/// It needs a single-threaded tokio runtime.
pub async fn serve(address: &str, command: Vec<OsString>) -> ExitCode {
    let lambda = Upstream::new(address);
    let error = match Wrapper::new(&lambda, command) {
        Ok(wrapper) => {
            let mut serving = std::pin::pin!(wrapper.run());
            tokio::select! {
                biased;
                Ok(signal) = stop_signal() => return wrapper.caller.runtime.signal(signal).map_or(0, |pid| await_exit(pid, signal)).into(),
                Err(error) = &mut serving => error,
            }
        }
        Err(error) => report_init_error(&lambda, error).await,
    };
    eprintln!("backstop-wrap: {error}");
    match error {
        WrapError::Exited(status) => exit_code(status.code(), status.signal()).into(),
        _ => ExitCode::FAILURE,
    }
}

struct Wrapper {
    lambda: Upstream,
    adapter: Adapter,
    caller: Arc<Caller>,
    mode: Mode,
}

impl Wrapper {
    fn new(lambda: &Upstream, mut line: Vec<OsString>) -> Result<Self, WrapError> {
        let vars = vars_from_env();
        logging::init(&vars, LevelFilter::INFO, std::io::stdout)?;
        Program::Wrapper.start_with(&vars)?;
        if let Some(count) = std::env::var(MAX_CONCURRENCY).ok().filter(|count| !matches!(count.trim(), "" | "1")) {
            return Err(WrapError::Concurrent(count));
        }
        line.splice(..0, vars.text("BACKSTOP_NEXT_WRAPPER").map(Into::into));
        // An image's bootstrap would otherwise start a second wrapper behind this one.
        let names_us = std::env::var(EXEC_WRAPPER).is_ok_and(|path| path.ends_with("/backstop-wrap"));
        let command = move || {
            let mut command = Command::new(line.first().map(OsString::as_os_str).unwrap_or_default());
            command.args(line.iter().skip(1)).env_remove(MAX_CONCURRENCY);
            if names_us {
                command.env_remove(EXEC_WRAPPER);
            }
            command
        };
        Ok(Self {
            lambda: lambda.clone(),
            mode: Mode::from_vars(&vars)?,
            adapter: Adapter::from_vars(Settings::default(), &vars, DriverBuilder::one_call_at_a_time)?,
            caller: Arc::new(Caller::new(Runtime::new(command, Some(lambda.clone())))),
        })
    }

    async fn run(&self) -> Result<Infallible, WrapError> {
        match self.caller.runtime.ready().await {
            Ok(()) => {}
            // Lambda reports an exit better than we could.
            Err(error @ WrapError::Exited(_)) => return Err(error),
            Err(error) => return Err(report_init_error(&self.lambda, error).await),
        }
        loop {
            let (headers, payload) = self.lambda.next().await?;
            let span = tracing::info_span!("invocation", request_id = api::text(&headers, REQUEST_ID));
            self.invoke(headers, payload).instrument(span).await?;
        }
    }

    async fn invoke(&self, headers: HeaderMap, payload: Bytes) -> Result<(), WrapError> {
        let clock = self.adapter.driver().clock();
        let deadline = api::text(&headers, DEADLINE).parse().map_err(|_| WrapError::Lambda("no deadline".into()))?;
        let invocation = Invocation {
            deadline: Timestamp::from_millis(deadline),
            function_arn: api::text(&headers, FUNCTION_ARN).into(),
        };
        let ready = async || {
            tokio::time::timeout(clock.until(invocation.deadline - CLOSING_TIME), self.caller.runtime.ready()).await
        };
        if let Err(error) = ready().await.unwrap_or(Err(WrapError::StillStarting)) {
            log_failed_restart(&error);
            self.reply(&headers, "error", report(&error)).await;
            return Ok(());
        }
        match Event::parse(&payload, clock.now()) {
            Ok(Event::Batches(mut batches)) if self.mode == Mode::Observe && batches.len() == 1 => {
                self.observe(batches.remove(0), &invocation, &headers, payload).await?;
            }
            Ok(Event::Batches(batches)) if self.mode == Mode::Observe || batches.is_empty() => {
                self.pass(&headers, payload).await?
            }
            Ok(event) => self.handle(event, &invocation, &headers, payload).await,
            Err(_) => self.pass(&headers, payload).await?,
        }
        // Our next request lets Lambda freeze the sandbox, so the runtime's own comes first.
        // A runtime that was stopped at the deadline starts again in the next invocation.
        if clock.until(invocation.deadline) > RESTART_TIME
            && let Ok(Err(error)) = ready().await
        {
            log_failed_restart(&error);
        }
        Ok(())
    }

    async fn handle(&self, event: Event, invocation: &Invocation, headers: &HeaderMap, payload: Bytes) {
        let records = match &event {
            Event::Batches(batches) if batches.len() == 1 => Records::new(payload, batches[0].deliveries.len()),
            _ => Records::default(),
        };
        let handler = Arc::new(Wrapped::new(self.caller.clone(), self.mode.grouping(), headers.clone(), records));
        match self.adapter.invoke_wrapped(event, invocation, handler.clone(), || handler.unwrapped()).await {
            Ok(reply) => {
                let ours = || serde_json::to_vec(&reply).expect("a reply is only text").into();
                self.reply(
                    headers,
                    "response",
                    (api::json_headers(), handler.own_response(&reply).unwrap_or_else(ours)),
                )
                .await;
            }
            Err(error) => {
                // A mapping that lacks the flag must be named. Otherwise the handler's error says more than ours.
                let theirs = handler.own_error().filter(|_| !matches!(error, InvokeError::PartialFailuresOff(_)));
                let ours = || own_report(error.error_type(), &error.to_string());
                self.reply(headers, "error", theirs.unwrap_or_else(ours)).await;
            }
        }
    }

    async fn pass(&self, headers: &HeaderMap, payload: Bytes) -> Result<(), WrapError> {
        self.caller.served_another_event();
        self.caller.runtime.pass(headers, payload, &self.lambda).await
    }

    /// Passes the event and its answer on untouched, and only then works out what Backstop would have done.
    async fn observe(
        &self,
        arrival: Arrival,
        invocation: &Invocation,
        headers: &HeaderMap,
        payload: Bytes,
    ) -> Result<(), WrapError> {
        let ids = || arrival.deliveries.iter().map(|delivery| delivery.id.as_str());
        let called = self.caller.call(headers, payload, ids()).await;
        match &called.answer {
            Ok(answer) if answer.failed => {
                self.reply(headers, "error", (answer.headers.clone(), answer.body.clone())).await
            }
            Ok(answer) => self.reply(headers, "response", (api::json_headers(), answer.body.clone())).await,
            // Lambda hears of an exit from ours.
            Err(_) => {}
        }
        let results = match called.reading {
            Reading::Listed(list) => Ok(list.results(ids(), arrival.fifo)),
            Reading::Failed(failure) if arrival.deliveries.len() == 1 => Ok(vec![Err(failure)]),
            Reading::Failed(failure) => Err(failure),
        };
        let observing = async {
            match results {
                Ok(results) => self.adapter.observe(arrival, results.into_iter().map(Some).collect(), invocation).await,
                Err(failure) => self.adapter.observe_whole_failure(arrival, failure).await,
            }
        };
        let time_left = self.adapter.driver().clock().until(invocation.deadline - CLOSING_TIME);
        tokio::time::timeout(time_left, observing).await.ok();
        called.answer.map(drop)
    }

    /// A reply that Lambda refuses deletes nothing, so the next invocation can go ahead.
    async fn reply(&self, invocation: &HeaderMap, kind: &str, (mut headers, body): (HeaderMap, Bytes)) {
        if let Some(id) = invocation.get(INVOCATION_ID) {
            headers.insert(INVOCATION_ID, id.clone());
        }
        let path = format!("invocation/{}/{kind}", api::text(invocation, REQUEST_ID));
        if let Err(problem) = self.lambda.post(&path, headers, body).await {
            tracing::error!(event = "reply_refused", %problem, "the batch will be delivered again");
        }
    }
}

/// Gives `error` back once Lambda has heard of it.
async fn report_init_error(lambda: &Upstream, error: WrapError) -> WrapError {
    let (headers, body) = report(&error);
    if let Err(problem) = lambda.post("init/error", headers, body).await {
        eprintln!("backstop-wrap: {problem}");
    }
    error
}

fn report(error: &WrapError) -> (HeaderMap, Bytes) {
    match error {
        WrapError::Init { headers, body } => ((**headers).clone(), body.clone()),
        _ => own_report(error.error_type(), &error.to_string()),
    }
}

fn own_report(error_type: &'static str, message: &str) -> (HeaderMap, Bytes) {
    let mut headers = api::json_headers();
    headers.insert(ERROR_TYPE, HeaderValue::from_static(error_type));
    (headers, api::error_report(error_type, message))
}

async fn stop_signal() -> std::io::Result<Signal> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        _ = terminate.recv() => Ok(Signal::SIGTERM),
        _ = interrupt.recv() => Ok(Signal::SIGINT),
    }
}

/// Gives the exit code of a runtime that has been sent `signal`.
///
/// It blocks the only thread on purpose: nothing may blame a message for this exit, or restart the runtime.
fn await_exit(runtime: Pid, signal: Signal) -> u8 {
    let give_up_at = Instant::now() + SHUTDOWN_TIME;
    loop {
        match waitpid(runtime, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) if Instant::now() < give_up_at => std::thread::sleep(Duration::from_millis(2)),
            Ok(WaitStatus::Exited(_, code)) => return exit_code(Some(code), None),
            _ => return exit_code(None, Some(signal as i32)),
        }
    }
}

/// As a shell would report it.
fn exit_code(code: Option<i32>, signal: Option<i32>) -> u8 {
    code.or(signal.map(|signal| 128 + signal)).unwrap_or(1) as u8
}
