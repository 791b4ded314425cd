//! Why a runtime could not start or go on.

use std::io;
use std::process::ExitStatus;

use backstop_engine::{Failure, Stage};
use bytes::Bytes;
use http::HeaderMap;

/// Why a runtime could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WrapError {
    /// A setting or the policy is wrong.
    #[error(transparent)]
    Setup(#[from] crate::Error),
    /// The function is on Lambda Managed Instances.
    #[error(
        "AWS_LAMBDA_MAX_CONCURRENCY is {0}, but backstop-wrap serves one invocation at a time: \
         set the function's PerExecutionEnvironmentMaxConcurrency to 1, or run it without Managed Instances"
    )]
    Concurrent(String),
    /// The command could not be run.
    #[error("cannot start {program}: {problem}")]
    NotStarted {
        /// Its first word.
        program: String,
        /// What the system said.
        problem: io::Error,
    },
    /// The runtime reported that it could not load the handler.
    #[error("the runtime could not load the handler: {}", describe(body))]
    Init {
        /// The headers of its report.
        headers: Box<HeaderMap>,
        /// The report.
        body: Bytes,
    },
    /// The runtime's process ended.
    #[error("the runtime ended with {0}")]
    Exited(ExitStatus),
    /// The runtime's process ended during a call, on an exception or a rejection that nothing caught.
    #[error("the runtime ended with {status} on an uncaught {}: {}", stray.error_type, stray.message)]
    Crashed {
        /// How it ended.
        status: ExitStatus,
        /// What nothing caught.
        stray: Box<Failure>,
    },
    /// A restart has outlasted a whole invocation.
    #[error("the runtime is still starting again; give the function a timeout longer than its initialisation")]
    StillStarting,
    /// The runtime broke the protocol.
    #[error("the runtime asked for another event without answering this one")]
    NoReply,
    /// Lambda's own Runtime API failed.
    #[error("the Lambda Runtime API failed: {0}")]
    Lambda(String),
}

impl WrapError {
    /// The same end, with its cause if the hook saw one.
    pub(super) fn caused_by(self, stray: Option<Failure>) -> Self {
        match (self, stray) {
            (Self::Exited(status), Some(stray)) => Self::Crashed { status, stray: stray.into() },
            (other, _) => other,
        }
    }

    /// As the failure of the call that it ended.
    pub(super) fn to_failure(&self) -> Failure {
        let failure = Failure::new(self.error_type(), self.to_string());
        match self {
            Self::Crashed { stray, .. } => super::errors::crash(failure, (**stray).clone()),
            _ => failure.at(Stage::Crash),
        }
    }

    /// Its `errorType`. Those that start with `Runtime` are as Lambda would name them.
    pub(super) fn error_type(&self) -> &'static str {
        match self {
            Self::Setup(_) | Self::Concurrent(_) => "Backstop.InvalidSetting",
            Self::NotStarted { .. } => "Runtime.InvalidEntrypoint",
            Self::Exited(_) | Self::Crashed { .. } => "Runtime.ExitError",
            Self::Init { .. } | Self::StillStarting | Self::NoReply | Self::Lambda(_) => "Runtime.Unknown",
        }
    }
}

impl From<backstop_engine::SettingError> for WrapError {
    fn from(error: backstop_engine::SettingError) -> Self {
        Self::Setup(error.into())
    }
}

fn describe(report: &[u8]) -> String {
    let Failure { error_type, message, stack, .. } = super::errors::reported(report);
    backstop_engine::redact::strike_credentials(format!("{error_type}: {message}\n{stack}").trim_end()).into_owned()
}
