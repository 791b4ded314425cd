//! What went wrong with a message.

use serde::{Deserialize, Serialize};

use crate::text::tidy;

/// Declares an enum that has one lower-case spelling for logs, JSON and flags.
macro_rules! spelled {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            /// Its spelling.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                [$(Self::$variant,)*]
                    .into_iter()
                    .find(|value| value.as_str().eq_ignore_ascii_case(text.trim()))
                    .ok_or_else(|| format!("use one of {}", [$($text,)*].join(", ")))
            }
        }
    };
}
pub(crate) use spelled;

spelled! {
    /// Whether trying again can help.
    #[derive(Default)]
    pub enum Class {
        /// It may pass by itself.
        Transient = "transient",
        /// A dependency asked for less traffic.
        Throttled = "throttled",
        /// The same message will fail the same way.
        Permanent = "permanent",
        /// The failure does not say.
        #[default]
        Unknown = "unknown",
    }
}

spelled! {
    /// Where the work on a message stopped.
    #[derive(Default)]
    pub enum Stage {
        /// The body could not be turned into the handler's input.
        Decode = "decode",
        /// The handler returned an error.
        #[default]
        Handle = "handle",
        /// The handler panicked, or its process died.
        Crash = "crash",
        /// The handler was still running when its time ran out.
        Timeout = "timeout",
        /// Backstop's state store failed.
        Store = "store",
    }
}

/// One error beneath a failure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// Empty when the language does not say.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub error_type: String,
    /// Its text.
    pub message: String,
}

/// A failed attempt, in terms that no language owns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// As the language names it.
    #[serde(rename = "type")]
    pub error_type: String,
    /// A fuller name than the runtime reports, such as a Python type with its module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_type: Option<String>,
    /// Its text.
    pub message: String,
    /// An AWS error code, SQLSTATE, errno name or gRPC status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The HTTP status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    /// Where the work stopped.
    pub stage: Stage,
    /// How long the dependency asked callers to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u32>,
    /// The class that the handler stated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated_class: Option<Class>,
    /// The stack trace. Dead letters keep as much as they have room for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stack: String,
}

impl Failure {
    /// An error that a handler returned.
    pub fn new(error_type: impl Into<String>, message: impl Into<String>) -> Self {
        Self { error_type: error_type.into(), message: message.into(), ..Self::default() }
    }

    /// The same failure, at another stage.
    pub fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    /// The type and text of each cause, as a policy is given them. A full type comes first, with no text,
    /// so that a policy finds the error by either of its names.
    pub fn causes_for_policy(&self) -> impl Iterator<Item = (&str, &str)> {
        let causes = self.causes.iter().map(|cause| (cause.error_type.as_str(), cause.message.as_str()));
        self.full_type.iter().map(|name| (name.as_str(), "")).chain(causes)
    }

    /// Cuts it to the sizes that the policy contract promises, in characters that SQS accepts.
    pub fn tidied(mut self) -> Self {
        const NAME: usize = 512;
        const TEXT: usize = 4096;
        const STACK: usize = 8192;
        const CAUSES: usize = 8;

        tidy(&mut self.error_type, NAME);
        tidy(&mut self.message, TEXT);
        tidy(&mut self.stack, STACK);
        for name in self.code.iter_mut().chain(&mut self.full_type) {
            tidy(name, NAME);
        }
        // The root cause says the most, so a long chain loses its middle.
        let room = CAUSES - usize::from(self.full_type.is_some());
        if self.causes.len() > room {
            self.causes.drain(room - CAUSES / 2..self.causes.len() - CAUSES / 2);
        }
        for cause in &mut self.causes {
            tidy(&mut cause.error_type, NAME);
            tidy(&mut cause.message, TEXT);
        }
        self
    }
}
