//! One runtime process, from its start to its end.

use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use http::Response;
use http_body_util::BodyExt;
use tokio::process::Child;
use tokio::sync::oneshot;

use super::WrapError;
use super::api::{self, Body};
use super::family::{self, Family};
use super::hook::{Hook, Notes};
use super::listener::{Ask, Exchange, Listener};
use super::upstream::Upstream;

/// Tells a runtime where its Runtime API is.
const ADDRESS: &str = "AWS_LAMBDA_RUNTIME_API";
/// A runtime that has reported an init error gets this long to finish its log and exit.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Dropping it kills the process and whatever that started.
pub(super) struct Instance {
    child: Child,
    pub(super) family: Family,
    listener: Listener,
    hook: Option<Hook>,
    /// Its open request for an event.
    waiting: Option<oneshot::Sender<Response<Body>>>,
    /// Whether it has ever asked for an event.
    pub(super) initialised: bool,
    killed: bool,
}

impl Instance {
    pub(super) async fn start(
        mut command: Command,
        upstream: Option<Upstream>,
        restarted: bool,
    ) -> Result<Self, WrapError> {
        let program = command.get_program().to_string_lossy().into_owned();
        let not_started = |problem| WrapError::NotStarted { program: program.clone(), problem };
        let listener = Listener::start(upstream, restarted).await.map_err(not_started)?;
        command.env(ADDRESS, listener.address.to_string()).stdin(Stdio::null());
        let hook = Hook::attach(&mut command)?;
        family::set_apart(&mut command);
        let child = tokio::process::Command::from(command).spawn().map_err(not_started)?;
        let pid = child.id().expect("it has not been waited for");
        let family = Family::new(pid, format!("{ADDRESS}={}", listener.address));
        Ok(Self { child, family, listener, hook, waiting: None, initialised: false, killed: false })
    }

    /// Waits until it asks for an event. An error means that it has ended.
    pub(super) async fn ready(&mut self) -> Result<(), WrapError> {
        // It may have died while it waited.
        if self.killed || !matches!(self.child.try_wait(), Ok(None)) {
            return Err(self.end().await);
        }
        while self.waiting.as_ref().is_none_or(oneshot::Sender::is_closed) {
            let Exchange { ask, request, answer } = self.hear().await?;
            match ask {
                Ask::Next => (self.waiting, self.initialised) = (Some(answer), true),
                Ask::InitError => {
                    let (head, body) = request.into_parts();
                    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
                    answer.send(api::accepted()).ok();
                    tokio::time::timeout(LAST_WORDS, self.child.wait()).await.ok();
                    self.end().await;
                    return Err(WrapError::Init { headers: head.headers.into(), body });
                }
                // No event is open, so this is refused.
                Ask::Reply { .. } => {}
            }
        }
        Ok(())
    }

    /// Hands over an event, once it is [ready](Self::ready), and waits for the reply to request `id`.
    pub(super) async fn invoke(&mut self, id: &str, event: Response<Body>) -> Result<Exchange, WrapError> {
        // Notes that nobody took are about another event.
        self.take_notes();
        if let Some(waiting) = self.waiting.take() {
            waiting.send(event).ok();
        }
        loop {
            let exchange = self.hear().await.map_err(|ended| ended.caused_by(self.take_notes().stray))?;
            match &exchange.ask {
                Ask::Reply { id: theirs, .. } if theirs == id => return Ok(exchange),
                Ask::Next => return Err(WrapError::NoReply),
                _ => {}
            }
        }
    }

    /// What its hook has noted since the last time.
    pub(super) fn take_notes(&self) -> Notes {
        self.hook.as_ref().map(Hook::take_notes).unwrap_or_default()
    }

    async fn hear(&mut self) -> Result<Exchange, WrapError> {
        tokio::select! {
            biased;
            Some(exchange) = self.listener.exchanges.recv() => Ok(exchange),
            _ = self.child.wait() => Err(self.end().await),
        }
    }

    /// Makes sure that it has gone, and says how.
    pub(super) async fn end(&mut self) -> WrapError {
        self.kill();
        WrapError::Exited(self.child.wait().await.unwrap_or_else(|_| ExitStatus::default()))
    }

    pub(super) fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            self.family.kill();
            // This works even with no process groups and no /proc.
            self.child.start_kill().ok();
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.kill();
    }
}
